"""The auto preset's modes, and the fit of their models to the closed loop's recent past."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from lyapswitch.optim.affine import AffineModel, Array, Uncertainty, ridge_regression, spectral_radius, spread
from lyapswitch.optim.model import SwitchedModel

GAINS = {"grow": 0.1, "hold": 0.0, "ease": -0.1, "damp": -0.7}
"""What each mode adds to the log gain."""
LEAK = 0.05
"""Every mode also takes this share of the excess off the gain, which makes each of them stable alone."""

CENTRES = np.array([[-0.05, 0.0, 0.0], [0.05, 0.0, 0.0]])
"""The cycle rocks about the target length, which also keeps the data informative about the modes."""
PRIOR = np.array([[1 - LEAK, 0, 0, 1, 0], [0, 0.9, 0, 0, 0], [0, 0, 0.8, 0, 0]])
"""z⁺ from (z, the mode's change of gain, 1), as the definitions alone suggest."""
PENALTY = np.array([1.0, 1.0, 1.0, 1.0, 10.0])
MAX_RADIUS = 0.97
BOX_WIDTH, BOX_STEPS = 4.0, 50
"""The box's half-width in residual standard deviations, taken from this many of the latest held-out steps."""


def fit(z: Array, modes: NDArray[np.int_]) -> SwitchedModel:
    """Ridge regression towards the prior, with every third step held out for the box.

    The modes share A and the box, so that one which seldom runs still has a sound model.
    """
    inputs = np.column_stack([z[:-1], np.array(list(GAINS.values()))[modes[:-1]], np.ones(len(z) - 1)])
    surprises = z[1:] - inputs @ PRIOR.T
    held = np.arange(len(inputs)) % 3 == 2
    correction = ridge_regression(inputs[~held], surprises[~held], PENALTY)
    while spectral_radius((PRIOR + correction)[:, :3]) > MAX_RADIUS:
        correction /= 2
    weights, scale = PRIOR + correction, np.maximum(spread(z), 0.01)
    box = Uncertainty.around((surprises - inputs @ correction.T)[held][-BOX_STEPS:], scale, "box", BOX_WIDTH, BOX_WIDTH)
    A, response, offset = weights[:, :3].copy(), weights[:, 3], weights[:, 4]
    models = {name: AffineModel(A, response * change + offset, box) for name, change in GAINS.items()}
    return SwitchedModel.around(models, CENTRES, scale, mu=None, diagonal=False)
