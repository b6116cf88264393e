"""Laws that are tables: the grid, the hold and the steps to try."""

import math

import numpy as np

from lyapswitch.core.expressions.calculus import jacobian
from lyapswitch.core.expressions.graph import Expr
from lyapswitch.core.questions.switching.question import Box, SwitchingDesign
from lyapswitch.core.questions.switching.table import MAX_STATES, MAX_STEPS, Game, Grid, TableLaw
from lyapswitch.core.taylor.tape import Tape, approximate
from lyapswitch.synthesis.switching import games
from lyapswitch.synthesis.switching.holds import holds_up_to

SIZES = tuple(4**k for k in range(5, 12))  # cells
MOST_MOVES = 1 << 23  # cells times modes
MOST_A_SIDE = 2048
CELLS_A_HOLD = 5
INSET = 1e-7  # of the domain's width, since its edge is often unsafe


class Tables:
    def __init__(self, question: SwitchingDesign) -> None:
        self.question, system = question, question.system
        points, scale = system.points(system.domain.sample(500, np.random.default_rng(0))), system.domain.scale
        speeds, each, stiffness = [], [], []
        for mode in system.modes.values():
            change = Tape(mode.field)(points) - system.discrete * points[:, : system.n]
            slopes = Tape(jacobian(mode.field, system.n))(points).reshape(-1, system.n, system.n)
            speeds.append(np.median(np.nan_to_num(np.abs(change / scale / 2).max(axis=1))))
            each.append(np.median(np.nan_to_num(np.abs(change / scale / 2)), axis=0))
            stiffness.append(np.quantile(np.nan_to_num(np.abs(slopes) @ scale / scale).max(axis=1), 0.9))
        self._speed, self._stiffness = float(max(speeds)) or 1.0, float(max(stiffness))  # in widths, and per unit time
        self._slowest = min(filter(None, np.max(each, axis=0).tolist()), default=self._speed)

    def sides(self) -> list[int]:
        """The cells along each state of the grids to try, from the coarsest."""
        system = self.question.system
        if system.n > MAX_STATES or system.is_global:
            return []
        sizes = [size for size in SIZES if size * len(system.modes) <= MOST_MOVES]
        return sorted({min(int(size ** (1 / system.n) + 1e-9), MOST_A_SIDE) for size in sizes})

    def holds(self, side: int) -> list[Expr]:
        """The dwell time and, if that moves the state by less than a few cells, longer holds.

        The first of those suits the fastest state, and the second the slowest.
        """
        wanted = min(0.25, 0.7 / math.sqrt(side)) / self._speed
        longer = min(0.25 / self._speed, CELLS_A_HOLD / side / self._slowest)
        times = [wanted, longer] if longer > 1.5 * wanted else [wanted]
        return list(dict.fromkeys(hold for time in times for hold in holds_up_to(self.question, time, 2, 32)))

    def law(self, side: int, hold: Expr, box: Box | None = None) -> TableLaw:
        """The table with the largest region, which may be empty."""
        system, time = self.question.system, approximate(hold)
        steps = int(time) if system.discrete else min(max(math.ceil(8 * time * self._stiffness), 3), MAX_STEPS // 4)
        low, high = system.domain.inner_box + np.outer([INSET, -INSET], 2 * system.domain.scale)
        grid = Grid(system, low, high, (side,) * system.n)
        choices, ranks = games.solve(Game(self.question, hold, steps, box), grid)
        return TableLaw(self.question, hold, steps, grid, choices, ranks, box)
