"""What the certificates for systems of many states say to their reader. Their volumes come from their shapes."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lyapswitch.core.expressions.formulas import ALWAYS
from lyapswitch.core.expressions.graph import ONE, ZERO, variable
from lyapswitch.core.model.sets import as_box, satisfied
from lyapswitch.core.questions.large.composition import CompositeProof
from lyapswitch.core.questions.large.disturbances import DisturbedProof
from lyapswitch.core.questions.large.ellipsoids import MatrixProof
from lyapswitch.core.questions.large.finite_steps import FiniteStepProof
from lyapswitch.core.questions.large.invariance import InvarianceProof, asked_states
from lyapswitch.core.questions.large.postnikov import PostnikovProof, wall_rows
from lyapswitch.core.questions.large.structured import StructuredProof
from lyapswitch.core.rounding import upward
from lyapswitch.core.taylor.tape import Tape, bounds
from lyapswitch.reporting.intervals import intervals
from lyapswitch.reporting.measure import Measure, extent, log_ball, log_volume_of
from lyapswitch.reporting.region import Region
from lyapswitch.reporting.star_shaped import measure_star
from lyapswitch.reporting.wording import convergence, ending, every_trajectory

SAMPLES = 4096
SIDES = np.array([[-1.0], [1.0]])
INWARD = 1 - 1e-9  # on the level, for the rounding of V


def _rays(count: int, n: int) -> np.ndarray:
    rays = np.random.default_rng(0).standard_normal((count, n))
    return rays / np.linalg.norm(rays, axis=1, keepdims=True)


class StructuredRegion(Region, StructuredProof):
    """A region that lies wholly in the domain, and from which, unless it has a `bound`, every motion converges."""

    hole = 0.0

    @abstractmethod
    def _values(self, mode: str, y: np.ndarray) -> np.ndarray:
        """V at those rows."""

    @abstractmethod
    def _log_volume(self, *modes: str) -> float:
        """Of the set where V is under the level in all those modes."""

    @abstractmethod
    def _reaches(self) -> np.ndarray:
        """The least and the greatest deviation of each state in the region, as two rows."""

    @abstractmethod
    def _sample(self, mode: str, random: np.random.Generator) -> np.ndarray:
        """Rows drawn uniformly from the set where V is under the level."""

    def _fate(self) -> str:
        return convergence(self.question)

    def claim(self) -> str:
        return every_trajectory(self.system, self._fate())

    @property
    def ultimate(self) -> dict[str, tuple[float, float]]:
        """For each state, doubles on either side of its value at the equilibrium."""
        return dict(zip(self.system.states, map(bounds, self.system.origin), strict=True))

    @cached_property
    def volume(self) -> float:
        with np.errstate(over="ignore"):
            return math.inf if self.system.is_global else float(np.exp(self._log_volume(*self.system.modes)))

    @cached_property
    def extent(self) -> dict[str, tuple[float, float]]:
        ends = self._reaches() * (math.inf if self.system.is_global else 1.0) + self.system.centre
        return {state: (low, high) for state, low, high in zip(self.system.states, *ends.tolist(), strict=True)}

    def describe(self) -> list[str]:
        lines = super().describe()
        if not self.share:  # it is too small for a double
            lines[1] = f"The region covers about 1e{self.log_share / math.log(10) + 2:.0f}% of the domain."
        return lines

    def columns(self) -> dict[str, Any]:
        return {"bound": self.bound} | super().columns()

    def value(self, mode: str, x: Any) -> np.ndarray:
        return self._values(self.system.mode(mode).name, self.system.deviations(x))

    def contains(self, mode: str, x: Any) -> np.ndarray:
        return self._admits(mode, x) & (self.system.is_global | (self.value(mode, x) <= self.level * INWARD))

    @cached_property
    def log_shares(self) -> dict[str, float]:
        """The natural logarithm of each of `shares`, which in hundreds of states may be too small for a double."""
        domain, found = self.system.domain, {}
        whole = log_volume_of(domain)
        for name, mode in self.system.modes.items():
            found[name] = 0.0 if self.system.is_global else self._log_volume(name) - whole
            if mode.where != ALWAYS and not self.system.is_global:
                random = np.random.default_rng(0)
                samples = self._sample(name, random), domain.sample(SAMPLES, random)
                inside, everywhere = (satisfied(mode.where, y).mean() + 0.5 / SAMPLES for y in samples)
                found[name] = min(0.0, found[name] + math.log(inside / everywhere))
        return found

    @property
    def log_share(self) -> float:
        """The least of `log_shares`."""
        return min(self.log_shares.values())

    @cached_property
    def shares(self) -> dict[str, float]:
        return {name: math.exp(value) for name, value in self.log_shares.items()}


class QuadraticRegion(StructuredRegion):
    """In each mode, an ellipsoid of the matrix that `serves` it."""

    if TYPE_CHECKING:

        @property
        def matrices(self) -> tuple[np.ndarray, ...]: ...
        @property
        def serves(self) -> Mapping[str, int]: ...

    def _values(self, mode: str, y: np.ndarray) -> np.ndarray:
        used = np.flatnonzero(y.any(axis=0))  # in a picture, just two states
        return ((y[:, used] @ self.matrices[self.serves[mode]][np.ix_(used, used)]) * y[:, used]).sum(axis=1)

    def _log_volume(self, *modes: str) -> float:
        n, matrices = self.system.n, [self.matrices[k] / self.level for k in {self.serves[mode] for mode in modes}]
        factor = np.linalg.cholesky(np.mean(matrices, axis=0))
        volume = log_ball(n) - np.log(np.diag(factor)).sum()
        if len(matrices) > 1:  # the mean of rⁿ over the rays of the mean ellipsoid
            rays = _rays(8 * SAMPLES, n) @ np.linalg.inv(factor)
            powers = -n / 2 * np.log(np.max([((rays @ P) * rays).sum(axis=1) for P in matrices], axis=0))
            volume += np.logaddexp.reduce(powers) - math.log(len(rays))
        return float(volume)

    def _reaches(self) -> np.ndarray:
        return SIDES * np.sqrt(self.level * np.min([np.diag(np.linalg.inv(P)) for P in self.matrices], axis=0))

    def _sample(self, mode: str, random: np.random.Generator) -> np.ndarray:
        n, factor = self.system.n, np.linalg.cholesky(self.matrices[self.serves[mode]] / self.level)
        return _rays(SAMPLES, n) * random.random((SAMPLES, 1)) ** (1 / n) @ np.linalg.inv(factor)


class Ellipsoids(QuadraticRegion, MatrixProof):
    def theorem(self) -> str:
        """For some kinds of proof: the theorem behind the certificate, in words."""
        return (
            "Give each mode a quadratic V, and bound each of its nonlinear terms by a sector. Suppose that matrix "
            "inequalities show V to fall along each mode that may last for ever, and from the start of each stay to "
            "the start of the next, and that the ellipsoids that V then keeps to lie in the domain and where the "
            "sectors hold. Then every motion from the region converges, at an exponential rate."
        )


class AbsorbingEllipsoids(QuadraticRegion, DisturbedProof):
    def theorem(self) -> str:
        return (
            "Bound each nonlinear term by a sector, and each disturbance by its range. Suppose that matrix "
            "inequalities show a quadratic V to fall in every mode while it is over a limit, within an ellipsoid of "
            "a higher level that lies in the domain. Then every motion from that ellipsoid stays in it, and ends up "
            "under the limit. Each further quadratic does the same where the one before it leaves the motion."
        )

    @property
    def ultimate(self) -> dict[str, tuple[float, float]]:
        return intervals(self.system, self.boxes[-1])

    def _fate(self) -> str:
        return f"{ending(self.ultimate)}: within {upward(self.bound)} of the equilibrium"


class Intersection(StructuredRegion, PostnikovProof):
    """The region is the intersection of the functions' level sets, and its volume is measured by samples."""

    def theorem(self) -> str:
        return (
            "Bound each nonlinear term by a sector, within walls that lie in the domain. Let V be the greatest of "
            "several functions, each a quadratic plus integrals of those terms. Suppose that matrix inequalities show "
            "V to be above the level on the walls, and each function to decrease in every mode wherever it is the "
            "greatest. Then every motion from the region converges, at an exponential rate."
        )

    @cached_property
    def _integrals(self) -> Tape:
        return Tape([ZERO, *(whole for _, whole in self.residuals(self.system.y))])

    def _heights(self, y: np.ndarray) -> np.ndarray:
        """V at those rows of deviations."""
        highest = np.zeros(len(y))
        for rows, limit in zip(wall_rows(self.system), self.limits, strict=True):
            highest = np.maximum(highest, self.level * np.square(y @ rows.middle.T / limit).sum(axis=1))
        for P, part in zip(self.matrices, self.weights @ self._integrals(y)[:, 1:].T, strict=True):
            highest = np.maximum(highest, np.einsum("ij,ij->i", y @ P, y) + part)
        return np.nan_to_num(highest, nan=np.inf)

    def _values(self, mode: str, y: np.ndarray) -> np.ndarray:
        return self._heights(y)

    @cached_property
    def _measured(self) -> Measure:
        spread = np.linalg.inv(self.floor(self.supports.mean(axis=0)).middle / self.level)
        return measure_star(lambda y: self._heights(y) / self.level, spread)

    def _log_volume(self, *modes: str) -> float:
        return self._measured.log_volume

    def _reaches(self) -> np.ndarray:
        return extent(lambda y: self._heights(y) - self.level, self._measured.points)

    def _sample(self, mode: str, random: np.random.Generator) -> np.ndarray:
        return self._measured.points


class FiniteStepRegion(QuadraticRegion, FiniteStepProof):
    def theorem(self) -> str:
        return (
            f"Suppose that from every direction, on every sequence of modes that may be taken, V falls below its first "
            f"value within {self.steps} steps, and that meanwhile it cannot rise from the region's level to the edge "
            "of the domain. The modes are linear and their sets are cones, so that holds at every scale. Then every "
            "motion from the region converges, at an exponential rate."
        )


class InvariantEllipsoid(QuadraticRegion, InvarianceProof):
    def theorem(self) -> str:
        return (
            "Suppose that a positive definite quadratic V never rises in an ellipsoid within the domain, and falls "
            "wherever the states that `converge` reads are not all at the equilibrium. Then every motion from the "
            "ellipsoid stays in it, and those states converge, by the argument of Barbalat's lemma."
        )

    @property
    def ultimate(self) -> dict[str, tuple[float, float]]:
        """A state that need not converge keeps to the domain."""
        drifts = ~np.isin(np.arange(self.system.n), asked_states(self.system))
        return intervals(self.system, as_box(self.system.domain.box * drifts))


class Product(StructuredRegion, CompositeProof):
    """The region is the product of one set for each subsystem."""

    def theorem(self) -> str:
        return (
            "Give each subsystem a homogeneous function, and let V be the greatest of them. Suppose that each bounds "
            "its subsystem's states, within the domain, and that each decreases in every mode whenever it is the "
            "greatest, whatever its neighbours then do within their bounds. Then V decreases, and every motion from "
            "the region converges."
        )

    @cached_property
    def _tapes(self) -> list[Tape]:
        return [Tape([form.value((*map(variable, range(len(form.basis))), ONE))]) for form in self.forms]

    def _own(self, index: int, y: np.ndarray) -> np.ndarray:
        return np.abs(self._tapes[index](y)[:, 0]) ** (2 / self.forms[index].degrees[0])

    def _values(self, mode: str, y: np.ndarray) -> np.ndarray:
        return np.max([self._own(index, y[:, states]) for index, states in enumerate(self.split)], axis=0)

    def contains(self, mode: str, x: Any) -> np.ndarray:
        inside = super().contains(mode, x)
        return inside & self.system.domain.contains(self.system.deviations(x)) if self.signs.any() else inside

    def _edge(self, index: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points on the edge of one subsystem's set, and for each an estimate of that set's volume from its ray."""
        states, basis = list(self.split[index]), np.linalg.inv(self.forms[index].basis)
        k, rays = len(states), _rays(count // 2, len(states)) @ basis.T
        rays = np.vstack([rays, -rays])
        radii, kept = np.sqrt(self.level / self._own(index, rays)), (rays * self.signs[states] >= 0).all(axis=1)
        return rays * radii[:, None], kept * radii**k * abs(np.linalg.det(basis)) * math.exp(log_ball(k))

    @cached_property
    def slices(self) -> dict[tuple[str, ...], float]:
        """For each subsystem, by the names of its states, the volume of its own set."""
        return {
            tuple(self.system.states[i] for i in states): float(self._edge(index, 2 * SAMPLES * len(states))[1].mean())
            for index, states in enumerate(self.split)
        }

    def _log_volume(self, *modes: str) -> float:
        return sum(map(math.log, self.slices.values()))

    def _reaches(self) -> np.ndarray:
        return np.where(SIDES * self.signs < 0, 0.0, SIDES * self.reaches * math.sqrt(self.level))

    def _sample(self, mode: str, random: np.random.Generator) -> np.ndarray:
        y = np.zeros((SAMPLES, self.system.n))
        for index, states in enumerate(self.split):
            points, volumes = self._edge(index, SAMPLES)
            picks = random.choice(points, SAMPLES, p=volumes / volumes.sum())
            y[:, states] = picks * random.random((SAMPLES, 1)) ** (1 / len(states))
        return y
