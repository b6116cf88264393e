"""What the modes' Jacobians suggest to a learner."""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, lru_cache

import numpy as np
from scipy import linalg

from lyapswitch.core.expressions.formulas import ALWAYS
from lyapswitch.core.model.system import System
from lyapswitch.core.questions.equilibrium import sides_at_origin
from lyapswitch.core.taylor.tape import approximate
from lyapswitch.simulation.jacobians import linearised

FEW_STATES = 4
BALANCING_STEPS = 60
SHEARED = 4.0  # the factor by which balancing must lower the Jacobians' squares


def _lyapunov_matrix(a: np.ndarray, discrete: bool) -> np.ndarray:
    """The P for which yᵀPy falls at the rate |y|². If few entries are unknown, one linear system is the quickest."""
    identity = np.eye(len(a))
    if not discrete and len(a) <= FEW_STATES:
        half = a.T[:, None, :, None] * identity[:, None]
        with suppress(np.linalg.LinAlgError):
            operator = (half + half.transpose(1, 0, 3, 2)).reshape(a.size, a.size)
            return np.linalg.solve(operator, -identity.ravel()).reshape(a.shape)
    with warnings.catch_warnings(action="ignore"):  # of a mode that is all but neutral
        return (
            linalg.solve_discrete_lyapunov(a.T, identity)
            if discrete
            else linalg.solve_continuous_lyapunov(a.T, -identity)
        )


class Linearisation:
    """Central differences at the equilibrium, with each parameter in the middle of its range."""

    def __init__(self, system: System) -> None:
        self.system = system
        middle = (system.box[:1, system.n :] + system.box[1:, system.n :]) / 2
        for index, side in sides_at_origin(system).items():
            middle[0, index - system.n] = approximate(side)
        self.jacobians = dict(zip(system.modes, linearised(system, middle)[0], strict=True))

    def _decay(self, matrix: np.ndarray) -> float:
        """How far inside the stable set the slowest eigenvalue is, beside the fastest."""
        values = np.linalg.eigvals(matrix)
        if self.system.discrete:
            return 1 - np.abs(values).max()
        return -values.real.max() / (np.abs(values).max() + 1e-300)

    @cached_property
    def _decays(self) -> dict[str, float]:
        return {name: self._decay(matrix) for name, matrix in self.jacobians.items()}

    @property
    def speed(self) -> float:
        """The largest size of any mode's eigenvalue."""
        return max((np.abs(np.linalg.eigvals(a)).max() for a in self.jacobians.values()), default=0.0)

    def all_decay(self) -> bool:
        return all(decay > 1e-9 for decay in self._decays.values())

    def neutral(self) -> list[str]:
        """Modes that may stay active all round x* and do not decay in their linear part, unless they have none."""
        return [
            name
            for name, matrix in self.jacobians.items()
            if self.system.modes[name].where == ALWAYS
            and self.system.stay(name).most is None
            and self.system.rests(self.system.modes[name].field)
            and np.abs(matrix).max() > 1e-8
            and self._decays[name] < 1e-9
        ]

    def basis(self, modes: Iterable[str] = (), flattest: float = 1e-4, frame: np.ndarray | None = None) -> np.ndarray:
        """Coordinates z = basis · y in which the stable modes' Lyapunov functions are round, on average."""
        values, vectors = self._mean_form(modes, frame) if modes or frame is not None else self._usual_form
        frame = np.diag(1 / self.system.domain.scale) if frame is None else frame
        return (vectors * np.sqrt((values / values.max()).clip(flattest**2))) @ vectors.T @ frame

    @cached_property
    def _usual_form(self) -> tuple[np.ndarray, np.ndarray]:
        return self._mean_form((), None)

    def _mean_form(self, modes: Iterable[str], frame: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues and eigenvectors of the mean of those functions."""
        n, frame = self.system.n, np.diag(1 / self.system.domain.scale) if frame is None else frame
        inverse = np.linalg.inv(frame)
        mean = 1e-9 * np.eye(n)
        for name in modes or self.jacobians:
            if self._decays[name] > 1e-9:
                solution = _lyapunov_matrix(frame @ self.jacobians[name] @ inverse, self.system.discrete)
                if 0 < (trace := solution.trace()) < np.inf:
                    mean += (solution + solution.T) / (2 * trace)
        return np.linalg.eigh(mean)

    def unsheared_basis(self, modes: Iterable[str] = ()) -> np.ndarray:
        """As `basis`, but from coordinates that balance all the modes together, if the domain's are far from them."""
        return self.basis(modes, frame=self._balanced)

    @cached_property
    def _balanced(self) -> np.ndarray | None:
        """Coordinates in which the Jacobians are least in size, by gradient descent; None if they gain little."""
        frame, matrices = np.diag(1 / self.system.domain.scale), np.array(list(self.jacobians.values()))
        speeds, first = np.abs(np.linalg.eigvals(matrices)).max(axis=1), None
        if len(matrices) == 1 or not speeds.min() > 0:
            return None
        for _ in range(BALANCING_STEPS):
            a = frame @ matrices @ np.linalg.inv(frame) / speeds[:, None, None]
            size = (a**2).sum()
            slope, first = (a @ a.mT - a.mT @ a).sum(axis=0) / size, first or size
            if np.abs(slope).max() < 1e-3:
                return frame if first > SHEARED * size else None
            frame = linalg.expm(-slope / 4) @ frame
        return None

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


@lru_cache(maxsize=1)
def linearisation_of(system: System) -> Linearisation:
    """Shared by the steps of one run."""
    return Linearisation(system)
