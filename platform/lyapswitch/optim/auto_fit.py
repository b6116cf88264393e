"""The fit of the auto presets' models to the closed loop's recent past."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from lyapswitch.optim.affine import AffineModel, Array, Uncertainty, ridge_regression, spectral_radius, spread
from lyapswitch.optim.cycle import contraction
from lyapswitch.optim.model import SwitchedModel

PENALTY = 1.0
"""The prior counts as this much of each input's sum of squares."""
EVIDENCE = 2.0
"""An update rule's effect is taken as zero unless it is this many standard errors, or noise would choose the rule."""
MAX_RADIUS = 0.9
WIDTH = 6.0
"""The ellipsoid's radius, in residual standard deviations. It decides only which steps count as `covered`."""
RISK = 0.25
"""The certificate's bound on the long-run chance that the state is outside the floor."""


def fit_modes(
    z: Array, ran: NDArray[np.int_], actions: Mapping[str, Sequence[float]], prior: Array
) -> dict[str, AffineModel]:
    """Fit z⁺ = A z + B u + c by ridge regression towards a prior, with every third step held out for the residuals.

    The modes differ in u alone, so that one which seldom runs still has a sound model.

    Args:
        z: consecutive states, a row each.
        ran: the mode that ran from each, as a position in `actions`.
        actions: each mode's u: its change of the log gain, then any entries that name its update rule. Those act
            on the last coordinate alone.
        prior: [A B], as the definitions alone suggest. The gain acts only where it does here.
    """
    n, table = z.shape[1], np.array(list(actions.values()))
    inputs = np.column_stack([z[:-1], table[ran[:-1]]])
    held = np.arange(len(inputs)) % 3 == 2
    centred, surprise = (inputs - inputs.mean(axis=0))[~held], (z[1:] - inputs @ prior.T)[~held]
    penalty = np.full(inputs.shape[1], PENALTY)
    correction = ridge_regression(centred, surprise, penalty)
    variances = np.linalg.inv(centred.T @ centred + np.diag(penalty)).diagonal()
    errors = np.outer((surprise - centred @ correction.T).std(axis=0), np.sqrt(variances))
    correction[:, n] *= prior[:, n] != 0
    correction[:-1, n + 1 :] = 0
    correction[-1, n + 1 :] *= (abs(correction) > EVIDENCE * errors)[-1, n + 1 :]
    while spectral_radius((prior + correction)[:, :n]) > MAX_RADIUS:
        correction[:, :n] /= 2
    weights = prior + correction
    residuals = z[1:] - inputs @ weights.T
    offset = residuals[~held].mean(axis=0)
    bound = Uncertainty.around(residuals[held] - offset, scale_of(z), "ellipsoid", WIDTH, WIDTH)
    A = weights[:, :n].copy()
    return {name: AffineModel(A, weights[:, n:] @ u + offset, bound) for name, u in zip(actions, table, strict=True)}


def scale_of(z: Array) -> Array:
    """Each coordinate's standard deviation, kept away from zero."""
    return np.maximum(spread(z), 0.01)


def certified(modes: dict[str, AffineModel], centres: Array, z: Array, shares: Sequence[float]) -> SwitchedModel:
    """The cycle through `centres`, with the certificate in expectation whose floor is the narrowest.

    Each one tried asks of V one of those `shares` of the models' contraction.
    """
    offered = 1 - contraction([next(iter(modes.values()))]) ** 2
    tried = [SwitchedModel.around(modes, centres, scale_of(z), mu=share * offered, risk=RISK) for share in shares]
    return min(tried, key=lambda model: (not model.certificate.verified, model.certificate.floor))
