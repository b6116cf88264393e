"""What the modes' Jacobians suggest to a learner."""

import warnings
from collections.abc import Iterable

import numpy as np
from scipy import linalg

from lyapswitch.core.expressions.formulas import ALWAYS
from lyapswitch.core.model.system import System
from lyapswitch.core.questions.equilibrium import sides_at_origin
from lyapswitch.core.taylor.tape import approximate
from lyapswitch.simulation.jacobians import linearised


class Linearisation:
    """Central differences at the equilibrium, with each parameter in the middle of its range."""

    def __init__(self, system: System) -> None:
        self.system = system
        middle = system.box[:, system.n :].mean(axis=0, keepdims=True)
        for index, side in sides_at_origin(system).items():
            middle[0, index - system.n] = approximate(side)
        self.jacobians = dict(zip(system.modes, linearised(system, middle)[0], strict=True))

    def _decay(self, matrix: np.ndarray) -> float:
        """How far inside the stable set the slowest eigenvalue is, beside the fastest."""
        values = np.linalg.eigvals(matrix)
        if self.system.discrete:
            return 1 - np.abs(values).max()
        return -values.real.max() / (np.abs(values).max() + 1e-300)

    def neutral(self) -> list[str]:
        """Modes that may stay active all round x* and do not decay in their linear part, unless they have none."""
        return [
            name
            for name, matrix in self.jacobians.items()
            if self.system.modes[name].where == ALWAYS
            and self.system.stay(name).most is None
            and self.system.rests(self.system.modes[name].field)
            and np.abs(matrix).max() > 1e-8
            and self._decay(matrix) < 1e-9
        ]

    def basis(self, modes: Iterable[str] = (), flattest: float = 1e-4) -> np.ndarray:
        """Coordinates z = basis · y in which the stable modes' Lyapunov functions are round, on average."""
        n, scale = self.system.n, self.system.domain.scale
        identity, mean = np.eye(n), 1e-9 * np.eye(n)
        solve = linalg.solve_discrete_lyapunov if self.system.discrete else linalg.solve_continuous_lyapunov
        for matrix in map(self.jacobians.__getitem__, modes or self.jacobians):
            if self._decay(a := matrix * scale / scale[:, None]) > 1e-9:
                with warnings.catch_warnings(action="ignore"):  # of a mode that is all but neutral
                    solution = solve(a.T, identity if self.system.discrete else -identity)
                if 0 < np.trace(solution) < np.inf:
                    mean += (solution + solution.T) / (2 * np.trace(solution))
        values, vectors = np.linalg.eigh(mean)
        return (vectors * np.sqrt((values / values.max()).clip(flattest**2))) @ vectors.T / scale

    def flow(self, mode: str, basis: np.ndarray, duration: float) -> np.ndarray:
        """The mode's Jacobian in z times the duration, with fast decay slowed so that its exponential is regular."""
        matrix = basis @ self.jacobians[mode] @ np.linalg.inv(basis) * duration
        values, vectors = np.linalg.eig(matrix)
        fast = values.real < -3
        if fast.any():
            slowed = np.where(fast, -3 + 1j * values.imag * (values.real > -8), values)
            regular = np.linalg.cond(vectors) < 1e3
            matrix = ((vectors * slowed) @ np.linalg.inv(vectors)).real if regular else matrix * 3 / -values.real.min()
        return matrix if np.abs(matrix).max() < 1e3 else 0 * matrix
