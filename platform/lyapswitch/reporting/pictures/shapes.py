"""Sets as paths in a plane through x*."""

import functools
from collections.abc import Sequence

import contourpy
import numpy as np
from matplotlib.path import Path

from lyapswitch.core.expressions.formulas import Conjunction, Formula
from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import Tape

CELLS = 140  # along each side of a panel


def slice_point(system: System) -> np.ndarray:
    """The y through which slices go: the origin, which is x* if there is one, or else the middle of the domain."""
    origin = np.zeros(system.n)
    return origin if system.domain.contains(origin[None])[0] else system.domain.box.mean(axis=0)


class View:
    """The plane of two states, over a box in y. With one state, the second axis runs from 0 to 1 and means nothing."""

    def __init__(self, system: System, states: Sequence[int], box: np.ndarray) -> None:
        self.system, self.states, self.base = system, list(states), slice_point(system)
        pad = 0.03 * (box[1] - box[0])
        # An even number of points keeps them off the axes, where many guards lie.
        sides = [np.linspace(box[0, i] - pad[i], box[1, i] + pad[i], CELLS) for i in states]
        if len(states) == 1:
            sides.append(np.linspace(0, 1, 2))
        grids = np.meshgrid(*sides)
        self.y = np.tile(self.base, (grids[0].size, 1))
        self.y[:, self.states] = np.column_stack([grid.ravel() for grid in grids[: len(states)]])
        self.grids = [grid + shift for grid, shift in zip(grids, [*system.centre[self.states], 0.0], strict=False)]
        self.x = self.y + system.centre
        self._points = system.points(self.y)
        self._cells = functools.lru_cache(maxsize=64)(self._measure)

    def _contours(self, values: np.ndarray) -> contourpy.ContourGenerator:
        z = values.reshape(self.grids[0].shape)
        return contourpy.contour_generator(self.grids[0], self.grids[1], z, line_type="Separate", fill_type="OuterCode")

    def below(self, values: np.ndarray, level: float = 0.0) -> Path:
        """The part of the plane where the values, one for each row of `y`, are under the level."""
        outlines, codes = self._contours(values).filled(-np.inf, level)  # type: ignore[misc]
        return Path.make_compound_path(*map(Path, outlines, codes, strict=True))  # type: ignore[arg-type]

    def lines(self, values: np.ndarray, levels: Sequence[float]) -> np.ndarray:
        """Level curves as rows of points, with a row of NaN after each curve."""
        contours = self._contours(values)
        curves = [part for level in levels for line in contours.lines(level) for part in (line, [[np.nan] * 2])]
        return np.vstack([np.zeros((0, 2)), *curves])  # type: ignore[list-item]

    def _measure(self, case: Conjunction) -> tuple[np.ndarray, np.ndarray]:
        """Each atom's value over its slope, so about the signed distance to its boundary in cells; and the worst."""
        values = Tape([atom.expr for atom in case])(self._points).T.copy().reshape(-1, *self.grids[0].shape)
        across, along = np.gradient(values, axis=(1, 2))
        cells = np.clip(values / (np.hypot(across, along) + 1e-300), -1e3, 1e3)
        sides = [np.abs(part) if atom.relation == "==" else part for atom, part in zip(case, cells, strict=True)]
        return cells, np.maximum.reduce(sides)

    def margin(self, formula: Formula) -> np.ndarray:
        """Negative where the formula holds with room to spare, and positive where it fails."""
        far = np.full(self.grids[0].shape, 1e3)
        return np.fmin.reduce([far, *(self._cells(case)[1] if case else -far for case in formula)]).ravel()

    def outline(self, formula: Formula) -> np.ndarray:
        """The boundary of each case, as `lines` gives it. A set too thin or small for the grid still leaves a mark."""
        found, origin = [np.zeros((0, 2))], np.array([grid[0, 0] for grid in self.grids])
        spacing = np.array([grid[1, 1] for grid in self.grids]) - origin
        for case in filter(None, formula):
            cells, worst = self._cells(case)
            curves = np.vstack([self.lines(values, [0.0]) for values in cells])
            column, row = np.nan_to_num((curves - origin) / spacing).round().astype(int).T
            curves[worst[row, column] > 0.9] = np.nan
            if np.isnan(curves).all() and 0 < (nearest := np.nan_to_num(worst, nan=np.inf)).min() < 0.9:
                spot = np.array([grid.flat[nearest.argmin()] for grid in self.grids])
                curves = np.array([spot - spacing / 2, spot + spacing / 2, [np.nan] * 2])
            found.append(curves)
        return np.vstack(found)
