"""Stacks of zonotopes, and where an affine map or flow with a bounded input takes them, whatever the rounding."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lyapswitch.core.arithmetic.matrices import UNIT, Enclosure, rounded_up

ORDER = 48  # generators for each state, past which a quarter of them are replaced by a box


def _within(radius: np.ndarray) -> Enclosure:
    return Enclosure(np.zeros_like(radius), radius)


def _row_sums(matrices: np.ndarray) -> np.ndarray:
    """Upper bounds of the sums of the entries' sizes, as columns."""
    return rounded_up(np.abs(matrices).sum(axis=-1, keepdims=True), matrices.shape[-1])


@dataclass(frozen=True, eq=False)
class Zonotopes:
    """The sets centre + generators·ξ, with each |ξ_k| ≤ 1. Each centre is a column. `scale` only guides `_mapped`."""

    centres: np.ndarray
    generators: np.ndarray
    scale: np.ndarray

    @staticmethod
    def of_boxes(boxes: np.ndarray, scale: np.ndarray) -> Zonotopes:
        columns = Enclosure.between(boxes)
        return Zonotopes(columns.middle, columns.radius * np.eye(len(scale)), scale)

    def only(self, kept: np.ndarray) -> Zonotopes:
        return self if kept.all() else Zonotopes(self.centres[kept], self.generators[kept], self.scale)

    def values(self, rows: Enclosure) -> Enclosure:
        """Of each row·y on each set."""
        return rows @ Enclosure.exact(self.centres) + self._spread(rows)

    def stepped(self, A: np.ndarray, inputs: Enclosure) -> Zonotopes:
        """They hold A·(y − centre) + r, for each r in `inputs`."""
        return self._mapped(Enclosure.exact(A), inputs)

    def flowed(self, A: np.ndarray, inputs: Enclosure, time: float) -> tuple[Zonotopes, Enclosure]:
        """Where y′ = A·(y − centre) + r(t) is after that time, and how far it strays from a chord until then.

        The chord joins a point of these sets to one of those.
        """
        n, slopes = len(self.scale), Enclosure.exact(A)
        both = np.zeros((2, len(A), n + 1, n + 1))  # the flow at the middle input, and one that bounds any change to it
        both[0, :, :n] = np.concatenate([A, inputs.middle], axis=-1)
        both[1, :, :n] = np.concatenate([np.where(np.eye(n), np.maximum(A, 0), np.abs(A)), inputs.radius], axis=-1)
        flows = (Enclosure.exact(both) * time).exp()[:, :, :n]
        pushed = _within(flows[1, ..., n:].size)
        acceleration = slopes @ Enclosure.exact(inputs.middle) + self._spread(slopes @ slopes)
        bent = flows[1, ..., :n] @ _within(acceleration.size) * time * time * 0.125
        centres = Enclosure.exact(self.centres) + flows[0, ..., n:] + pushed
        return self._mapped(flows[0, ..., :n], centres), bent + pushed

    @cached_property
    def _reach(self) -> np.ndarray:
        return _row_sums(self.generators)

    def _image(self, M: Enclosure) -> tuple[np.ndarray, Enclosure]:
        """Generators for M·(y − centre), and a box for what M's radius and the rounding add."""
        errors = rounded_up(M.radius + (len(self.scale) + 2) * UNIT * np.abs(M.middle))
        return M.middle @ self.generators, Enclosure.exact(errors) @ _within(self._reach)

    def _spread(self, M: Enclosure) -> Enclosure:
        """The box round M·(y − centre)."""
        generators, error = self._image(M)
        return _within(_row_sums(generators)) + error

    def _mapped(self, M: Enclosure, offsets: Enclosure) -> Zonotopes:
        """They hold M·(y − centre) + offset, for each one in that box."""
        n, (kept, error) = len(self.scale), self._image(M)
        offsets += error
        if kept.shape[-1] > ORDER * n:
            sizes = np.abs(kept) / self.scale[:, None]
            order = np.argsort(sizes.sum(axis=1) - sizes.max(axis=1))[:, None]  # by what a box would add
            boxed, kept = np.split(np.take_along_axis(kept, order, axis=2), [ORDER * n // 4], axis=2)
            offsets += _within(_row_sums(boxed))
        return Zonotopes(offsets.middle, np.concatenate([kept, offsets.radius * np.eye(n)], axis=2), self.scale)
