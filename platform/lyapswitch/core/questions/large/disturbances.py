"""Ultimate bounds under a disturbance, by matrix inequalities. The theorem is in docs/large-systems.md."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np

from lyapswitch.core.arithmetic.matrices import Enclosure, inverse_root
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.expansion import NoExpansionError
from lyapswitch.core.expressions.graph import ZERO, Expr, Op, combine, linear_form, substitute, variable
from lyapswitch.core.functions.storage import stored_array
from lyapswitch.core.model.lure import Channel, Lure
from lyapswitch.core.model.sets import Box, as_box
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.family import stored_dwell, stored_number
from lyapswitch.core.proof.parts import computed
from lyapswitch.core.proof.reachable import Ranges, cells_of
from lyapswitch.core.proof.walls import upper_bound
from lyapswitch.core.questions.large.ellipsoids import OneQuadratic, matrices_of, span_the_domain
from lyapswitch.core.questions.large.sectors import Sectors
from lyapswitch.core.questions.large.stays import ROUNDING, Stay, above
from lyapswitch.core.questions.large.structured import as_lists, require_covered
from lyapswitch.core.questions.stability import Stability
from lyapswitch.core.taylor.tape import bounds

MAX_STAGES = 16
MARGIN = 1.0001  # on the level that V tends to, so that it gets under it in finite time


def _ends(system: System, term: Expr) -> tuple[Fraction, Fraction]:
    """Of a term that reads only parameters: exactly, or else by cutting up their ranges."""
    if math.isfinite((high := upper_bound(system, term)) + (depth := upper_bound(system, -term))):
        return -Fraction(depth), Fraction(high)
    count = len(system.ranges)
    (own,) = substitute([term], {system.n + k: variable(k) for k in range(count)})
    ends = Ranges([own], count, count)(cells_of(system.box[:, system.n : system.n + count], own.free))
    if not np.isfinite(ends).all():
        raise InputError("each term that reads only parameters must be bounded")
    return Fraction(ends.low.min()), Fraction(ends.high.max())


def forcing(system: System, values: Sequence[Expr]) -> tuple[Enclosure, Enclosure]:
    """An E, with a column for each term that varies, and a mean: values = E·δ + mean, with each |δ_k| ≤ 1."""
    columns: dict[Expr, np.ndarray] = {}
    means = []
    for row, value in enumerate(values):
        constant, terms = linear_form(value)
        kinks = [(weight, term) for term, weight in terms.items() if term.free and term.op is Op.ABS]
        terms = {term: weight for term, weight in terms.items() if not (term.free and term.op is Op.ABS)}
        if kinks:  # as one term, since those of a saturation cancel
            terms[combine(kinks) / kinks[0][0]] = kinks[0][0]
        for term in [term for term in terms if term.free]:
            low, high = _ends(system, term)
            constant += terms[term] * (low + high) / 2
            columns.setdefault(term, np.zeros(len(values)))[row] = terms.pop(term) * (high - low) / 2
        means.append(combine(((weight, term) for term, weight in terms.items()), constant))
    varying = Enclosure.rounded(np.array([*columns.values()]).reshape(-1, len(values)).T)
    low, high = np.array(list(map(bounds, means))).T[..., None]
    return varying, Enclosure(low, (high - low) * ROUNDING)


@functools.lru_cache(maxsize=1)
def disturbances_of(system: System) -> dict[str, Enclosure]:
    """Each mode's `forcing` at the origin, with any mean as one more column. Raises InputError if one is unbounded."""
    try:
        parts = [forcing(system, list(map(system.expansion.origin, mode.field))) for mode in system.modes.values()]
    except NoExpansionError, OverflowError:
        raise InputError("each mode must be bounded at the equilibrium") from None
    return {
        name: Enclosure.block([[varying, mean]]) if mean.middle.any() or mean.radius.any() else varying
        for name, (varying, mean) in zip(system.modes, parts, strict=True)
    }


class Stage(NamedTuple):
    """V = yᵀPy for that `matrix`, each mode's `sectors`, and the S-procedure's `weight` for each disturbance."""

    matrix: np.ndarray
    sectors: Mapping[str, Sectors]
    weight: float

    def encode(self) -> dict[str, Any]:
        sectors = {name: as_lists(own._asdict()) for name, own in self.sectors.items()}
        return {"matrix": self.matrix.tolist(), "weight": self.weight, "sectors": sectors}

    @staticmethod
    def decode(system: System, data: Any) -> Stage:
        if not (isinstance(data, dict) and isinstance(data.get("sectors"), dict) and stored_number(data, "weight") > 0):
            raise InputError("each stage must have its 'sectors', and a positive 'weight'")
        lures, matrix = matrices_of(system)[0], stored_array(data.get("matrix"), "matrix", system.n, system.n)
        sectors = {name: Sectors.decode(lure, data["sectors"].get(name)) for name, lure in lures.items()}
        return Stage(matrix, sectors, float(data["weight"]))

    def limit(self, system: System) -> float:
        """A level that V falls under and does not cross upward, while the sectors hold; infinity if none is proved."""
        highest = 0.0
        for name, lure in matrices_of(system)[0].items():
            E, own = disturbances_of(system)[name], self.sectors[name]
            count = E.middle.shape[1]
            inputs, channels = Enclosure.block([[lure.B, E]]), [*lure.channels, *[Channel(ZERO, range(0))] * count]
            disturbed = Lure(lure.A, inputs, lure.C, channels, lure.forms)
            own = own._replace(multipliers=np.append(own.multipliers, [self.weight] * count))
            rate = Stay(disturbed, own, Enclosure.exact(self.matrix), system.discrete, 0.0, math.inf).rate
            fall = 1 - above(Op.EXP, 2 * rate) if system.discrete else -2 * rate
            highest = max(highest, MARGIN * max(count, 1) * self.weight / fall if fall > 0 else math.inf)
        return highest

    def extents(self, rows: Enclosure, level: float) -> np.ndarray:
        """Upper bounds of |row · y| on V ≤ level, which are infinite unless V is proved positive definite."""
        root = inverse_root(Enclosure.exact(self.matrix)) if np.array_equal(self.matrix, self.matrix.T) else None
        return np.sqrt(level * (rows @ root).row_squares()) * ROUNDING if root else np.full(len(rows), math.inf)


@dataclass(frozen=True, eq=False)
class DisturbedProof(OneQuadratic):
    """The first stage's V ≤ `level` is invariant. Motions from there end up under every stage's `limit`."""

    method = "disturbed matrix inequalities"
    stages: tuple[Stage, ...]

    @classmethod
    def require_covered(cls, question: Stability) -> None:
        require_covered(question, at_rest=False)
        if question.system.is_global or any(switch.reset for switch in question.system.switches):
            raise InputError("it needs a domain, and allows no reset")
        disturbances_of(question.system)

    @property
    def matrix(self) -> np.ndarray:
        return self.stages[0].matrix

    @property
    def everywhere(self) -> bool:
        return span_the_domain(self.system, self.stages[0].sectors)

    @functools.cached_property
    def limits(self) -> list[float]:
        with np.errstate(all="ignore"):
            return [stage.limit(self.system) for stage in self.stages]

    @functools.cached_property
    def boxes(self) -> list[Box]:
        """One box in y, in which every motion ends up."""
        axes, (low, high) = Enclosure.exact(np.eye(self.system.n)), self.system.domain.box
        reach = np.fmin.reduce([stage.extents(axes, b) for stage, b in zip(self.stages, self.limits, strict=True)])
        return [as_box(np.array([np.fmax(low, -reach), np.fmin(high, reach)]))]

    @property
    def bound(self) -> float:
        return math.hypot(*np.abs(self.boxes[-1]).max(axis=0)) * ROUNDING

    def obligations(self) -> list[Obligation]:
        with np.errstate(all="ignore"):
            facts = [computed("edge", "", self.limits[0] < self.level <= self.highest_level()), *self._stages()]
        return [*facts, *super().obligations()]

    def _stages(self) -> Iterator[Obligation]:
        """Each one's sectors reach over the set that motions are known to keep to by then."""
        known = [(self.stages[0], self.level), *zip(self.stages, self.limits, strict=True)]
        for stage, limit, (earlier, level) in zip(self.stages, self.limits, known, strict=False):
            yield computed("decrease", "", limit < math.inf)
            for name, lure in matrices_of(self.system)[0].items():
                sectors = stage.sectors[name]
                yield computed("reach", name, bool((earlier.extents(lure.C, level) < sectors.reaches).all()))
                yield from sectors.obligations(self.system, lure, name)

    def encode(self) -> dict[str, Any]:
        return super().encode() | {"stages": [stage.encode() for stage in self.stages]}

    @classmethod
    def decode(cls, question: Stability, data: dict[str, Any]) -> Self:
        system, stored = question.system, data.get("stages")
        if not (isinstance(stored, list) and 0 < len(stored) <= MAX_STAGES):
            raise InputError(f"'stages' must be a list of 1 to {MAX_STAGES}")
        stages = tuple(Stage.decode(system, item) for item in stored)
        return cls(question, stored_dwell(system, data), stored_number(data, "level"), stages)
