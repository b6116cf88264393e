"""Safety in many states, by bounds on all that is reachable from a box. The theorem is in docs/large-systems.md."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from lyapswitch.core.arithmetic.matrices import Enclosure
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import ALWAYS, NEVER, Atom, Formula, closed, closure, contradictory
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Op, combine, linear_form, number, variable
from lyapswitch.core.functions.storage import stored_array
from lyapswitch.core.model.lure import Form, Lure, form_rows
from lyapswitch.core.model.sets import ClosedSet, as_box, inside
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.adjoint_bounds import Inclusion, support_bounds
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.continuation import continuation
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.proof.family import stored_number
from lyapswitch.core.proof.parts import computed, small_system
from lyapswitch.core.proof.reachable import Boxes, Ranges, SetTest, cells_of
from lyapswitch.core.proof.walls import never_positive, outflow
from lyapswitch.core.questions.large.composition import CompositeProof
from lyapswitch.core.questions.large.disturbances import forcing
from lyapswitch.core.questions.large.ellipsoids import matrices_of
from lyapswitch.core.questions.large.structured import StructuredProof, require_known_keys
from lyapswitch.core.questions.question import Proof
from lyapswitch.core.questions.safety import Safety

MAX_STAGES = 16


@lru_cache(maxsize=4096)
def _remainder(function: Expr, width: int) -> Ranges:
    """Of φ(v) − m·v, where the slopes m follow the `width` variables v."""
    linear = sum((variable(k) * variable(width + k) for k in range(width)), ZERO)
    return Ranges([function - linear], width, 2 * width)


def _linearised(function: Expr, box: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """Slopes for a nonlinear term on a box of its variables, and the proved ends of what they leave."""
    cells, ranges = cells_of(box, function.free), _remainder(function, box.shape[1])
    middles, (middle, half) = np.mean(cells, axis=0), np.nan_to_num([box.mean(axis=0), np.ptp(box, axis=0) / 2])
    values = np.nan_to_num(ranges(Boxes(middles, middles), Boxes(0 * box[:1], 0 * box[:1])).low[:, 0])
    units = np.where(half > 0, half, 1.0)
    slopes = np.linalg.lstsq(np.nan_to_num(middles - middle) / units, values - values.mean(), 1e-6)[0] / units
    low, high = ranges(cells, Boxes(slopes[None], slopes[None]))
    return slopes, [low.min(), high.max()]


class _Mode:
    """f = A·y + B·φ(C·y, p) + `direct`·p + `others`·(δ, 1), with each |δ_k| ≤ 1. `ports` number C's rows as outputs."""

    def __init__(self, system: System, lure: Lure, ports: list[int]) -> None:
        self.lure, self.ports, self.parameters = lure, ports, system.box[:, system.n : system.clock.data]
        p = [variable(k) for k in range(system.n, system.clock.data)]
        weights = [[linear_form(offset)[1].get(one, Fraction(0)) for one in p] for offset in lure.offsets]
        rests = [offset - combine(zip(row, p, strict=True)) for offset, row in zip(lure.offsets, weights, strict=True)]
        self.direct, self.others = Enclosure.rounded(np.array(weights, float)), forcing(system, rests)

    def within(self, known: np.ndarray) -> tuple[Enclosure, Enclosure, np.ndarray]:
        """A matrix M, and a G and a box of u, such that f = M·y + G·u while the outputs keep to those bounds."""
        lure, channels = self.lure, self.lure.channels
        on_ports = np.zeros((len(channels), len(self.ports)))
        on_parameters, ends = np.zeros((len(channels), self.parameters.shape[1])), np.zeros((2, len(channels)))
        for k, (function, own) in enumerate(channels):
            box = np.hstack([known[:, [self.ports[j] for j in own]], self.parameters])
            slopes, ends[:, k] = _linearised(function, box)
            on_ports[k, own], on_parameters[k] = np.split(slopes, [len(own)])
        G = Enclosure.block([[lure.B, self.direct + lure.B @ Enclosure.exact(on_parameters), *self.others]])
        box = np.hstack([ends, self.parameters, np.outer([-1, 1], np.ones(len(self.others[0].T))), np.ones((2, 1))])
        return lure.A + lure.B @ Enclosure.exact(on_ports) @ lure.C, G, box


class Outputs:
    """The linear forms that are bounded: the states, the nonlinear terms' arguments, and those in the question's sets.

    Bounds on them are two rows, the low ends and the high ends; several such pairs lie along a middle axis.
    """

    def __init__(self, question: Safety) -> None:
        self.system = system = question.system
        require_known_keys(question)
        if system.dwell is None or any(switch.reset for switch in system.switches):
            raise InputError("a bound on the reachable states allows no reset, and no `dwell: minimize`")
        self._numbers: dict[Form, int] = {((i, Fraction(1)),): i for i in range(system.n)}
        lures = matrices_of(system)[0].values()
        self._modes = [_Mode(system, lure, list(map(self._number, lure.forms))) for lure in lures]
        sets = [question.unsafe or NEVER, question.target or NEVER, question.remain or NEVER]
        sets = [tuple(tuple(map(self._in_outputs, case)) for case in formula) for formula in sets]
        self.rows = Enclosure.rounded(form_rows(list(self._numbers), system.n))
        space = small_system((ZERO,) * len(self.rows), (ONE,) * len(self.rows), ())
        self.unsafe, self.target, self.remain = (SetTest(space, formula) for formula in sets)

    def _number(self, form: Form) -> int:
        return self._numbers.setdefault(form, len(self._numbers))

    def _in_outputs(self, atom: Atom) -> Atom:
        """The atom with its linear part as one variable, which follows the states."""
        terms = sorted((t.data, weight) for t, weight in linear_form(atom.expr)[1].items() if t.op is Op.VARIABLE)
        if len(terms) < 2:
            return atom
        lead = terms[0][1]
        output = variable(self._number(tuple((state, weight / lead) for state, weight in terms)))
        return atom._replace(expr=atom.expr - combine((weight, variable(i)) for i, weight in terms) + output * lead)

    def bounds(self, start: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `support_bounds`, for the motions from the box `start` that keep to the domain and the bounds `known`."""
        system, known = self.system, known.copy()
        states = known[:, : system.n] = known[:, : system.n].clip(*system.domain.box)
        modes = [mode.within(known) for mode in self._modes]
        nominal = Enclosure.exact(np.mean([M.middle for M, _, _ in modes], axis=0))
        inputs = [(Enclosure.block([[M - nominal, G]]), np.hstack([states, box])) for M, G, box in modes]
        inclusion = Inclusion(nominal, inputs, states, system.discrete)
        return support_bounds(inclusion, self.rows, start, system.domain.scale)

    def stays(self, whole: np.ndarray) -> bool:
        """Whether no motion leaves the domain while it keeps to those bounds."""
        system, walls = self.system, self.system.domain.walls(self.system.y)
        clear = Ranges(walls, 0, system.n)(Boxes(*whole[:, None, : system.n])).high[0] < 0
        if clear.all():
            return True
        fields = [mode.field for mode in system.modes.values()]
        if system.discrete:
            after = (pair for field in fields for pair in zip(clear, system.domain.walls(field), strict=True))
            return all(far or never_positive(system, wall) for far, wall in after)
        within = tuple(Atom(wall, "<") for wall, far in zip(walls, clear, strict=True) if far)
        return not any(any(outflow(system, field, ALWAYS, within)) for field in fields)


outputs_of = lru_cache(maxsize=1)(Outputs)


def hull(tube: np.ndarray) -> np.ndarray:
    """The bounds that hold at all times."""
    return np.array([tube[0].min(axis=0), tube[1].max(axis=0)])


class Tube(NamedTuple):
    """Each of the `bounds` holds from its one of the `times` to the next, and the last holds for ever."""

    times: np.ndarray
    bounds: np.ndarray

    def extended(self, outputs: Outputs) -> Tube:
        """With the last bounds as the start of another stage."""
        last = self.bounds[:, -1]
        times, bounds = outputs.bounds(last[:, : outputs.system.n], last)
        bounds = np.array([np.fmax(bounds[0], last[0]), np.fmin(bounds[1], last[1])])
        return Tube(np.append(self.times[:-1], self.times[-1] + times), np.hstack([self.bounds[:, :-1], bounds]))

    def arrival(self, question: Safety) -> float:
        """A time by which every motion has met the target, or else is in `remain` for good. ∞ if none is proved.

        With both sets, no motion may meet the target until it is in `remain` for good.
        """
        outputs, boxes = outputs_of(question), Boxes(*self.bounds)
        there, away, _ = outputs.target(boxes)
        if question.remain is not None:
            settled = np.logical_and.accumulate(outputs.remain(boxes)[0][::-1])[::-1]
            there = settled if question.target is None else there & (settled | away).all()
        return float(self.times[there].min(initial=math.inf))


@dataclass(frozen=True, eq=False)
class TubeProof(Proof):
    """Motions from the box `start` keep strictly within the outputs' `limits`, and arrive within `time`.

    After that many `stages` they are in the region of `stability`. With none, and no `limits`, they start there.
    """

    method = "reachable bounds"
    decode_stability: ClassVar[Callable[..., Any]]
    question: Safety
    start: np.ndarray
    limits: np.ndarray | None
    stages: int
    time: float | None = None
    stability: StructuredProof | None = None

    def __post_init__(self) -> None:
        question, system = self.question, self.system
        if (self.stability and self.stability.question) is not question.stability:
            raise InputError("there must be a 'stability' certificate exactly when the problem asks for convergence")
        if (self.time is None) != (question.destination is None):
            raise InputError("a 'time' goes with `target` or `remain`")
        if self.limits is None and question.title != "stability":
            raise InputError("the certificate lacks its 'limits'")
        if system.dwell is None:
            raise InputError(f"the method '{self.method}' does not go with `dwell: minimize`")
        if self.stability and self.limits is not None and (system.timed or system.average or system.dwell is not ZERO):
            raise InputError("under a dwell time, a motion must start in the region of 'stability'")
        (low, high), (least, most) = self.start, system.domain.inner_box
        if not (np.maximum(low, least) < np.minimum(high, most)).all():
            raise InputError("'start' must be a box that overlaps the domain")

    @cached_property
    def tube(self) -> Tube:
        if self.limits is None:
            return Tube(np.zeros(1), self.start[:, None])
        outputs = outputs_of(self.question)
        tube = Tube(*outputs.bounds(self.start, self.limits))
        for _ in range(self.stages - 1):
            tube = tube.extended(outputs)
        return tube

    def obligations(self) -> list[Obligation]:
        with np.errstate(all="ignore"):
            facts = [computed(name, "", bool(holds)) for name, holds in self._facts()]
        system = [*definedness(self.system), *continuation(self.system, self.system.dwell or ZERO)]
        return [
            *facts,
            *holding(self.question, self.start),
            *(self.stability.obligations() if self.stability else system),
        ]

    def _facts(self) -> Iterator[tuple[str, Any]]:
        question, tube = self.question, self.tube
        if self.stability:
            yield "approach", is_attracted(self.stability, tube.bounds[:, -1])
        if self.limits is None:
            return
        outputs, whole = outputs_of(question), hull(tube.bounds)
        yield "limits", (self.limits[0] < whole[0]).all() and (whole[1] < self.limits[1]).all()
        yield "unsafe", outputs.unsafe(Boxes(*tube.bounds))[1].all()
        yield "edge", not (question.confined or self.stability) or outputs.stays(whole)
        if self.time is not None:
            yield "time", tube.arrival(question) * (1 if self.system.discrete else 1 + 1e-9) <= self.time

    def exported(self) -> list[Obligation]:
        raise InputError(f"a proof by the method '{self.method}' has no form in SMT-LIB")

    def emptiness(self) -> list[Obligation] | None:
        domain, modes = self.system.domain, self.system.modes.values()
        if domain.radius is None and any(mode.where == ALWAYS for mode in modes):
            return None
        box = ClosedSet(within=as_box(self.start))
        sites = [(name, part) for name, mode in self.system.modes.items() for part in box.cases(closure(mode.where))]
        return [Obligation("empty", name, ONE, part) for name, part in sites]

    def encode(self) -> dict[str, Any]:
        boxes = {"start": self.start.tolist(), "limits": None if self.limits is None else self.limits.tolist()}
        stability = self.stability and self.stability.encode()
        return {"method": self.method, **boxes, "stages": self.stages, "time": self.time, "stability": stability}

    @classmethod
    def decode(cls, question: Safety, data: dict[str, Any]) -> Self:
        stages, stored, limits = map(data.get, ("stages", "stability", "limits"))
        if data.get("method") != cls.method or type(stages) is not int or not 0 <= stages <= MAX_STAGES:
            raise InputError(f"'method' must be '{cls.method}', and 'stages' a whole number up to {MAX_STAGES}")
        stability = None
        if question.stability and isinstance(stored, dict) and "method" in stored:
            stability = cls.decode_stability(question.stability, stored)
        if limits is not None:
            limits = stored_array(limits, "limits", 2, len(outputs_of(question).rows))
        time = None if data.get("time") is None else stored_number(data, "time")
        return cls(
            question, stored_array(data.get("start"), "start", 2, question.system.n), limits, stages, time, stability
        )


def holding(question: Safety, box: np.ndarray) -> list[Obligation]:
    """The box holds every initial state of the domain. For each side, only the atoms that read its state are kept."""
    system, found = question.system, []
    sides = inside(system, system.y) if system.domain.radius is None else ()
    cases: Formula = tuple(case for formula in (question.initial or {}).values() for case in formula)
    for case, state in ((case, state) for case in dict.fromkeys(cases) for state in range(system.n)):
        atoms = closed(tuple(atom for atom in case if atom.expr.free >> state & 1))
        for gap in (number(box[0, state]) - variable(state), variable(state) - number(box[1, state])):
            if not contradictory([*atoms, *sides[2 * state : 2 * state + 2], Atom(-gap, "<")]):
                found.append(Obligation("initial", "", gap, ClosedSet(atoms)))
    return found


def is_attracted(stability: StructuredProof, bounds: np.ndarray) -> bool:
    """Whether those bounds on the states keep each mode's function under the proof's level."""
    y, level, family = stability.system.y, number(stability.level), stability.family  # type: ignore[attr-defined]
    if isinstance(stability, CompositeProof):  # with no roots, whose arguments intervals may take to be negative
        parts = zip(stability.split, stability.forms, strict=True)
        gaps = [H.value((*(y[i] for i in own), ONE)) - level ** Fraction(int(H.degrees[0]), 2) for own, H in parts]
    else:
        gaps = list({site.present.value(family.functions) - level for site in family.assignment.starts.values()})
    return bool((Ranges(gaps, 0, len(y))(Boxes(*bounds[:, None, : len(y)])).high < 0).all())
