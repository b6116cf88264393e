"""Choices that make a certificate independent of the states' units."""

import numpy as np

from lyapswitch.core.model.norm import Norm
from lyapswitch.core.model.system import System
from lyapswitch.core.questions.stability import Stability
from lyapswitch.synthesis.linearisation import linearisation_of

FLATTEST = 0.02  # the hole's least width over its greatest, in shares of the domain
ROUND_ENOUGH = 5.0  # up to this ratio of widths, a Euclidean ball will do
MOST_WHITENED = 12  # states; with more, the norm only follows the domain's shape
MOST_SAMPLED = 4  # states; with more, a level is found in closed form, which the whole of a wall allows


def in_its_own_shape(question: Stability) -> Stability:
    """The question in a norm whose balls are shaped like the level sets of the linearisations' Lyapunov functions."""
    system = question.system
    small = system.n <= MOST_WHITENED
    matrix = linearisation_of(system).basis(flattest=FLATTEST) if small else np.diag(1 / system.domain.scale)
    sizes = np.linalg.svd(matrix, compute_uv=False) if small else np.diag(matrix)
    if sizes.max() <= ROUND_ENOUGH * sizes.min():
        return question
    return question.measured(Norm(matrix / sizes.min()))


def may_touch(system: System, grown: bool = False) -> bool:
    """Whether the region may touch the walls that no motion crosses. A `grown` one brings its level."""
    return system.domain.origin_on_a_side or ((grown or system.n <= MOST_SAMPLED) and not system.is_global)
