"""A state in which instability is visible: the gradient along its own top directions.

On a quadratic, gradient descent has g⁺ = (I − ηH)g, so the map fitted to this state has the eigenvalue 1 − ηλ. Slow
directions give eigenvalues near +1 at any rate, so only those with a negative real part count.
"""

import numpy as np
import torch
from torch import Tensor, nn

from lyapswitch.sweeps.events import ROUNDING

WINDOW, DIRECTIONS = 20, 4


class GradientFit:
    """Call `observe` after each step. `radius` is then the largest over the run's windows of `WINDOW` steps."""

    def __init__(self, model: nn.Module) -> None:
        self._parameters = [p for p in model.parameters() if p.requires_grad]
        self._window: list[Tensor] = []
        self._radii: list[float] = []
        self._first = 0.0

    def observe(self) -> None:
        parts = (torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in self._parameters)
        self._window.append(torch.cat([part.reshape(-1) for part in parts]))
        if len(self._window) == WINDOW:
            self._fit()

    @property
    def radius(self) -> float | None:
        """None if there were too few finite steps."""
        self._fit()
        return max(self._radii, default=None)

    def _fit(self) -> None:
        window, self._window = self._window, []
        if len(window) < 3:
            return
        rows = torch.stack(window)
        gram = (rows @ rows.T).double().cpu().numpy()
        count = int(np.logical_and.accumulate(np.isfinite(gram.diagonal())).sum())
        self._first = self._first or gram[0, 0]
        if count >= 3 and gram.diagonal()[:count].max() > ROUNDING**2 * self._first:
            self._radii.append(reversing_radius(gram[:count, :count]))


def reversing_radius(gram: np.ndarray) -> float:
    """From the inner products of successive gradients: fit z⁺ = Az, and take A's largest reversing eigenvalue."""
    values, vectors = np.linalg.eigh(gram)
    z = vectors[:, values > 1e-5 * values[-1]][:, -min(DIRECTIONS, (len(gram) - 1) // 2) :]
    found = np.linalg.eigvals(np.linalg.lstsq(z[:-1], z[1:], rcond=None)[0])
    return float(np.abs(found[found.real < 0]).max(initial=0.0))
