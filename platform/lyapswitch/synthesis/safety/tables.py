"""Rows of samples, and the least squared hinge of a weighted sum of their two slots."""

import numpy as np

from lyapswitch.core.deadline import check_time
from lyapswitch.synthesis.learners.descent import Descent
from lyapswitch.synthesis.learners.examples import Rows, join
from lyapswitch.synthesis.safety.models import FreeNetworks, LinearModel

SETTLED = 0.03  # the share of the loss that a step must gain
STEPS = 25


def _weighted(rows: Rows, ahead: float | np.ndarray, present: float | np.ndarray) -> Rows:
    rows = rows.scaled(ahead)
    return rows._replace(weight=np.column_stack([rows.weight[:, 0], np.broadcast_to(present, rows.scale.shape)]))


class Table:
    """The first slot of a row has the term that looks ahead, if any, and the second has V at the present state."""

    def __init__(self, model: FreeNetworks, theta: np.ndarray, rows: Rows) -> None:
        self.model, self.theta, self.rows = model, theta, rows
        self._descent = Descent(model, theta)

    def extend(self, rows: Rows) -> None:
        self.rows = join([self.rows, rows])

    def slots(self) -> tuple[np.ndarray, np.ndarray]:
        """The values of the two slots."""
        ahead, present = _weighted(self.rows, 1.0, 0.0), _weighted(self.rows, 0.0, 1.0)
        return self._descent.values(ahead), self._descent.values(present)

    def minimise(self, ahead: np.ndarray, present: np.ndarray, offset: np.ndarray, ridge: float) -> np.ndarray:
        """Lower Σ max(0, row + offset)², with those weights on the slots, and return the rows' values."""
        self._descent.damping = min(self._descent.damping, 1e-2)
        ridge = ridge if isinstance(self.model, LinearModel) else 1e4 * ridge
        values = self._descent.run(_weighted(self.rows, ahead, present), offset, STEPS, ridge, 3 * SETTLED)
        self.theta = self._descent.theta
        return values


class DenseTable(Table):
    """For rows that are linear in few weights. They are kept as matrices, and Newton's method needs no damping."""

    model: LinearModel

    def __init__(self, model: LinearModel, theta: np.ndarray, rows: Rows) -> None:
        super().__init__(model, theta, rows)
        self._matrices = self._of(rows)

    def _of(self, rows: Rows) -> np.ndarray:
        matrices = []
        for slot in np.eye(2):
            own = _weighted(rows, *slot)._replace(function=np.where(slot, rows.function, -1))
            matrices.append(self.model.matrix(own, len(self.theta)).reshape(-1, self.theta.size))
        return np.array(matrices)

    def extend(self, rows: Rows) -> None:
        super().extend(rows)
        self._matrices = np.concatenate([self._matrices, self._of(rows)], axis=1)

    def slots(self) -> tuple[np.ndarray, np.ndarray]:
        ahead, present = self._matrices @ self.theta.ravel()
        return ahead, present

    def minimise(self, ahead: np.ndarray, present: np.ndarray, offset: np.ndarray, ridge: float) -> np.ndarray:
        matrix = ahead[:, None] * self._matrices[0] + present[:, None] * self._matrices[1]
        theta, shares = self.theta.ravel(), 2.0 ** -np.arange(0, 14, 1.5)[:, None]
        values = matrix @ theta + offset
        loss = np.sum(np.maximum(values, 0) ** 2) + ridge * theta @ theta
        for _ in range(STEPS):
            check_time()
            active = matrix[values > 0]
            gram = active.T @ active
            gram[np.diag_indices_from(gram)] = gram.diagonal() * (1 + 1e-13) + ridge
            try:
                step = np.linalg.solve(gram, active.T @ values[values > 0] + ridge * theta)
            except np.linalg.LinAlgError:  # rounding has swallowed the ridge
                break
            change, trials = matrix @ step, theta - shares * step
            matters = (values > 0) | (values > change)
            hinges = np.maximum(values[matters] - shares * change[matters], 0)
            losses = np.einsum("ij,ij->i", hinges, hinges) + ridge * np.einsum("ij,ij->i", trials, trials)
            best = losses.argmin()
            if not losses[best] < loss:
                break
            gain = 1 - losses[best] / loss
            theta, values, loss = trials[best], values - shares[best] * change, losses[best]
            if (gain < SETTLED and best < 2) or gain < SETTLED / 30 or values.max() < 0.02 * np.abs(offset).min():
                break
        self.theta = theta.reshape(self.theta.shape)
        return values - offset
