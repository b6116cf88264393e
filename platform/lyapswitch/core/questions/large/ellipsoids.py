"""Stability by quadratics and matrix inequalities. The theorem is in docs/large-systems.md."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from lyapswitch.core.arithmetic.matrices import Enclosure, ceiling, inverse_root
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import ZERO, Op, number
from lyapswitch.core.functions import storage
from lyapswitch.core.functions.polynomial import Quadratic
from lyapswitch.core.model.lure import Lure, lure_form
from lyapswitch.core.model.sets import ClosedSet, edge
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.assignment import FunctionAssignment, locations
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.family import Family, stored_dwell, stored_number
from lyapswitch.core.proof.parts import computed
from lyapswitch.core.questions.large.sectors import Sectors
from lyapswitch.core.questions.large.stays import ROUNDING, Stay, above, gain, window
from lyapswitch.core.questions.large.structured import StructuredProof, as_lists, room, spans
from lyapswitch.core.questions.stability import Stability, decay
from lyapswitch.core.taylor.tape import bounds

MAX_EXPORTED = 100  # states


class Jump(NamedTuple):
    """A switch, which is taken to be allowed everywhere. `reset` is None if the state does not move."""

    source: str
    target: str
    reset: Enclosure | None


@functools.lru_cache(maxsize=1)
def matrices_of(system: System) -> tuple[dict[str, Lure], list[Jump]]:
    """Each mode in Lur'e form, and the switches. Raises InputError for a mode with none, or a nonlinear reset."""
    jumps = []
    for switch in system.switches:
        reset = switch.reset and lure_form(system, switch.reset)
        if reset and reset.channels:
            raise InputError(f"the reset from '{switch.source}' to '{switch.target}' is not linear")
        jumps.append(Jump(switch.source, switch.target, reset.A if reset else None))
    return {name: lure_form(system, mode.field) for name, mode in system.modes.items()}, list(dict.fromkeys(jumps))


def span_the_domain(system: System, sectors: Mapping[str, Sectors]) -> bool:
    """Whether each mode's sectors reach over all the domain."""
    lures = matrices_of(system)[0].items()
    return all((spans(system.domain, lure.C) <= sectors[name].reaches).all() for name, lure in lures)


@dataclass(frozen=True, eq=False)
class MatrixProof(StructuredProof):
    """V is yᵀPy, with the P of `matrices` that `serves` the mode. `sectors` bound each mode's nonlinear terms."""

    method = "matrix inequalities"
    matrices: tuple[np.ndarray, ...]
    serves: Mapping[str, int]
    sectors: Mapping[str, Sectors]

    @property
    def everywhere(self) -> bool:
        return super().everywhere or span_the_domain(self.system, self.sectors)

    def obligations(self) -> list[Obligation]:
        with np.errstate(all="ignore"):
            facts, highest = self.analysis()
        facts += [computed(name, mode, self.level <= limit) for (name, mode), limit in highest.items()]
        for name, lure in matrices_of(self.system)[0].items():
            facts += self.sectors[name].obligations(self.system, lure, name)
        return [*facts, *super().obligations()]

    def analysis(self) -> tuple[list[Obligation], dict[tuple[str, str], float]]:
        """The matrix inequalities, decided; and the highest level that each condition on the level allows."""
        system, lures = self.system, matrices_of(self.system)[0]
        forms = [Enclosure.exact(matrix) for matrix in self.matrices]
        roots = list(map(inverse_root, forms))
        facts: list[Obligation] = [
            computed("positive", name, False, violated=forms[k].surely_not_positive())
            for name, k in self.serves.items()
            if roots[k] is None or not np.array_equal(self.matrices[k], self.matrices[k].T)
        ]
        if facts:
            return facts, {}
        stays = self.stays(forms)
        for name, stay in stays.items():
            holds = stay.peak < math.inf
            facts.append(computed("decrease", name, holds, violated=not holds and stay.fall.surely_not_positive()))
        switches, overshoot = self._switches(stays)
        facts += switches
        peak = float(np.square(overshoot * max(stay.peak for stay in stays.values()) * ROUNDING))
        rooms = [root and level_inside(system, form, root) for form, root in zip(forms, roots, strict=True)]
        highest = {}
        for name, k in self.serves.items():
            highest["edge", name] = (rooms[k] or 0.0) / peak
            if lures[name].channels and (root := roots[k]):
                levels = self.sectors[name].reaches ** 2 / (lures[name].C @ root).row_squares()
                highest["reach", name] = float(levels.min()) / peak
        return facts, highest

    def stays(self, forms: list[Enclosure]) -> dict[str, Stay]:
        system, lures = self.system, matrices_of(self.system)[0]
        return {
            name: Stay(lures[name], self.sectors[name], forms[k], system.discrete, *window(system, name, self.wait))
            for name, k in self.serves.items()
        }

    def _switches(self, stays: dict[str, Stay]) -> tuple[list[Obligation], float]:
        """The switches' conditions, decided; and a bound on √V at the start of any stay, over its first value."""
        system, identity = self.system, Enclosure.exact(np.eye(self.system.n))
        facts: list[Obligation] = []
        jump = 1.0
        for source, target, reset in matrices_of(system)[1]:
            stay, form = stays[source], stays[target].P
            if not reset and form is stay.P and stay.decays:
                continue
            if not system.average:
                facts.append(computed("switch", source, stay.contracts(reset or identity, form), target))
            own = system.modes[source].stay
            if system.average or (stay.least and (own is None or own.least is ZERO)):  # it may be left at once
                jump = max(jump, gain(reset or identity, stay.P, form) * ROUNDING)
        if system.average and jump > 1:
            rise = above(Op.LOG, jump)
            lost = rise / bounds(system.average.time)[0] * ROUNDING
            facts += [computed("switch", name, stay.rate + lost < 0) for name, stay in stays.items()]
            return facts, above(Op.EXP, rise * (bounds(system.average.burst)[1] + system.discrete))
        return facts, jump

    @functools.cached_property
    def family(self) -> Family:
        serves = {location: self.serves[location.mode] for location in locations(self.system, self.wait)}
        return Family(FunctionAssignment(self.system, self.wait, serves), list(map(Quadratic, self.matrices)))

    def exported(self) -> list[Obligation]:
        """The conditions of the first theorem in docs/proofs.md, which the matrix inequalities imply."""
        system, assignment, level = self.system, self.family.assignment, number(self.level)
        stays = self.stays(list(map(Enclosure.exact, self.matrices))).values()
        plain = len(self.matrices) == 1 and not any(switch.reset for switch in system.switches)
        if (system.timed or self.wait is not ZERO) and not (plain and all(stay.decays for stay in stays)):
            raise InputError("this proof follows each mode for its dwell time, which SMT-LIB has no term for")
        if system.discrete and not plain:
            raise InputError("this proof takes each step with the switch after it, and the export with that before it")
        if system.n > MAX_EXPORTED:
            raise InputError(f"for a proof by matrix inequalities, the export's limit is {MAX_EXPORTED} states")
        conditions = [condition.under(level) for condition in decay(assignment, ZERO)]
        values = {site.mode: site.present.value(self.family.functions) for site in assignment.sites}
        walls = [Obligation("edge", name, level - V, side) for name, V in values.items() for side in edge(system)]
        positive = [Obligation("positive", name, -V, ClosedSet(inner=ZERO)) for name, V in values.items()]
        return [*positive, *walls, *self.family.obligations(conditions), *super().obligations()]

    def encode(self) -> dict[str, Any]:
        return super().encode() | {
            "modes": dict(self.serves),
            "functions": [storage.encode(Quadratic(matrix)) for matrix in self.matrices],
            "sectors": {name: as_lists(own._asdict()) for name, own in self.sectors.items() if len(own.reaches)},
        }

    @classmethod
    def decode(cls, question: Stability, data: dict[str, Any]) -> Self:
        system, (listed, modes, stored) = question.system, map(data.get, ("functions", "modes", "sectors"))
        if not (isinstance(listed, list) and isinstance(modes, dict) and isinstance(stored, dict)):
            raise InputError("'functions' must be a list, and 'modes' and 'sectors' must be mappings")
        functions = [storage.decode(function, system.n) for function in listed]
        matrices = tuple(function.matrix for function in functions if isinstance(function, Quadratic))
        serves = {name: modes.get(name, -1) for name in system.modes}
        if len(matrices) < len(functions) or not all(type(k) is int and 0 <= k < len(listed) for k in serves.values()):
            raise InputError("'functions' must all be quadratics, and 'modes' must give each mode the number of one")
        wait = stored_dwell(system, data)
        sectors = {name: Sectors.decode(lure, stored.get(name)) for name, lure in matrices_of(system)[0].items()}
        return cls(question, wait, stored_number(data, "level"), matrices, serves, sectors)


class OneQuadratic(StructuredProof):
    """The region is an ellipsoid of V = yᵀPy, with the same `matrix` P in every mode."""

    if TYPE_CHECKING:

        @property
        def matrix(self) -> np.ndarray: ...

    @property
    def matrices(self) -> tuple[np.ndarray, ...]:
        return (self.matrix,)

    @property
    def serves(self) -> Mapping[str, int]:
        return dict.fromkeys(self.system.modes, 0)

    @functools.cached_property
    def family(self) -> Family:
        return Family(FunctionAssignment.shared(self.system, self.wait), [Quadratic(self.matrix)])

    def highest_level(self) -> float:
        """That at which the ellipsoid still lies inside the domain; 0 if V is not shown to be positive definite."""
        form = Enclosure.exact(self.matrix)
        root = inverse_root(form) if np.array_equal(self.matrix, self.matrix.T) else None
        return level_inside(self.system, form, root) / ROUNDING if root else 0.0

    def exported(self) -> list[Obligation]:
        raise InputError(f"a proof by the method '{self.method}' has no form in SMT-LIB")


def level_inside(system: System, form: Enclosure, root: Enclosure) -> float:
    """To within a few roundings, a level under which the ellipsoid lies in the domain."""
    if system.domain.radius is None:
        return float((room(system.domain) ** 2 / root.row_squares()).min())
    return room(system.domain).item() ** 2 / ceiling(Enclosure.exact(np.eye(system.n)), form)
