"""Instability under time-dependent switching: an unstable linearisation, or a cycle of switches at fixed times."""

import numpy as np

from lyapswitch.falsification.confirm import balls
from lyapswitch.falsification.confirm.tangent import Tangent, floats
from lyapswitch.falsification.confirm.witness_data import Claim, Leg, admissible, exact_duration

LARGE, MOST_IN_BALLS = 12, 48  # states, above which doubles are tried first, and then alone


def confirm_linearisation(tangent: Tangent, claim: Claim) -> bool:
    name = claim.legs[0].mode
    if name not in tangent.free_modes:
        return False
    size = np.abs(floats(tangent.fields[name])).max()
    leg = Leg(name, 1.0 if tangent.system.discrete or not size else 1 / float(size))
    return confirm_cycle(tangent, Claim("cycle", (leg,)))


def confirm_cycle(tangent: Tangent, claim: Claim) -> bool:
    """One turn maps y to M·y + o(|y|), so x* is unstable if M has an eigenvalue outside the unit circle."""
    system = tangent.system
    durations = [exact_duration(system, leg) for leg in claim.legs]
    if not admissible(system, claim.legs, durations) or any(
        leg.surface or leg.mode not in tangent.free_modes or leg.switch not in (None, *tangent.free_switches)
        for leg in claim.legs
    ):
        return False
    if system.n > LARGE:
        from lyapswitch.falsification.confirm import inertia

        if (proved := inertia.expands(inertia.turn(tangent, claim.legs, durations))) or system.n > MOST_IN_BALLS:
            return proved
    with balls.precision(2048):
        product = balls.identity(system.n)
        for leg, duration in zip(claim.legs, durations, strict=True):
            field = balls.matrix(tangent.fields[leg.mode])
            stay = field ** int(leg.duration) if system.discrete else (field * balls.value(duration)).exp()
            product = stay * product
            if leg.switch is not None:
                product = balls.matrix(tangent.resets[leg.switch]) * product
        return balls.expands(product)
