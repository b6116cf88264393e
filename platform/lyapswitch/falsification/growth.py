"""Growth that needs no help from the state: an unstable linearisation, or a cycle of switches run by the clock."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lyapswitch.falsification.claim import Claim, Effort, Leg, lawful
from lyapswitch.falsification.tangent import Tangent, floats


def rates(matrices: np.ndarray, discrete: bool) -> np.ndarray:
    """How far the eigenvalues of each matrix reach past the edge of stability."""
    values = np.linalg.eigvals(np.nan_to_num(matrices, posinf=0.0, neginf=0.0))
    return np.abs(values).max(axis=-1) - 1 if discrete else values.real.max(axis=-1)


def linearisations(tangent: Tangent, effort: Effort) -> Iterator[Claim]:
    for name in tangent.free_modes:
        if rates(floats(tangent.fields[name]), tangent.system.discrete) > 0:
            yield Claim("linearisation", (Leg(name),))


def confirm_linearisation(tangent: Tangent, claim: Claim) -> bool:
    name = claim.legs[0].mode
    if name not in tangent.free_modes:
        return False
    size = np.abs(floats(tangent.fields[name])).max()
    leg = Leg(name, 1.0 if tangent.system.discrete or not size else 1 / float(size))
    return confirm_cycle(tangent, Claim("cycle", (leg,)))


def confirm_cycle(tangent: Tangent, claim: Claim) -> bool:
    """One turn maps y to M·y + o(|y|), so x* is unstable if M has an eigenvalue outside the unit circle."""
    from lyapswitch.falsification import balls

    system = tangent.system
    if not lawful(system, claim.legs) or any(
        leg.surface or leg.mode not in tangent.free_modes or leg.switch not in (None, *tangent.free_switches)
        for leg in claim.legs
    ):
        return False
    with balls.precision(2048):
        product = balls.identity(system.n)
        for leg in claim.legs:
            field = balls.matrix(tangent.fields[leg.mode])
            product = (field ** int(leg.duration) if system.discrete else (field * leg.duration).exp()) * product
            if leg.switch is not None:
                product = balls.matrix(tangent.resets[leg.switch]) * product
        return balls.expands(product)
