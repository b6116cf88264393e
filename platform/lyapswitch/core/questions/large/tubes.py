"""Safety in many states, by bounds on all that is reachable from a box. The theorem is in docs/large-systems.md."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import ALWAYS, Atom, Formula, closed, closure, contradictory
from lyapswitch.core.expressions.graph import ONE, ZERO, number, variable
from lyapswitch.core.functions.storage import stored_array
from lyapswitch.core.model.sets import ClosedSet, as_box, inside
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.continuation import continuation
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.proof.family import stored_number
from lyapswitch.core.proof.parts import computed
from lyapswitch.core.proof.reachable import Boxes, Ranges
from lyapswitch.core.questions.large.composition import CompositeProof
from lyapswitch.core.questions.large.flowpipes import Transient, flowpipe
from lyapswitch.core.questions.large.outputs import Outputs, hull, outputs_of
from lyapswitch.core.questions.large.structured import StructuredProof
from lyapswitch.core.questions.question import Proof
from lyapswitch.core.questions.safety import Safety

MAX_STAGES = 16


class Tube(NamedTuple):
    """Each of the `bounds` holds from its one of the `times` to the next, and the last holds for ever.

    If there is one time more, the question is settled for every motion by then.
    """

    times: np.ndarray
    bounds: np.ndarray

    @property
    def ended(self) -> bool:
        return len(self.times) > self.bounds.shape[1]

    def extended(self, outputs: Outputs) -> Tube:
        """With the last bounds as the start of another stage."""
        last = self.bounds[:, -1]
        times, bounds = outputs.bounds(last[:, : outputs.system.n], last)
        bounds = np.array([np.fmax(bounds[0], last[0]), np.fmin(bounds[1], last[1])])
        return self.then(Tube(times, bounds))

    def then(self, rest: Tube) -> Tube:
        """With that in place of the last bounds."""
        times = np.append(self.times[:-1], self.times[-1] + rest.times)
        return Tube(times, np.hstack([self.bounds[:, :-1], rest.bounds]))

    def arrival(self, question: Safety) -> float:
        """A time by which every motion has met the target, or else is in `remain` for good. ∞ if none is proved.

        With both sets, no motion may meet the target until it is in `remain` for good.
        """
        outputs, boxes = outputs_of(question), Boxes(*self.bounds)
        tests = *outputs.target(boxes)[:2], outputs.remain(boxes)[0]
        there, away, inside = (np.append(test, True) if self.ended else test for test in tests)
        if question.remain is not None:
            settled = np.logical_and.accumulate(inside[::-1])[::-1]
            there = settled if question.target is None else there & (settled | away).all()
        return float(self.times[there].min(initial=math.inf))


def followed(question: Safety, start: np.ndarray, transient: Transient) -> Tube | None:
    """The transient's bounds, which miss `unsafe`, and last those at its end. None if they cannot be proved."""
    pipe = flowpipe(question, as_box(start), transient.cuts, transient.step)
    if not pipe.reaches(transient.steps):
        return None
    during = pipe.during[: transient.steps]
    ended = pipe.closed and len(during) == len(pipe.during)
    bounds = during if ended else [*during, pipe.after[len(during) - 1]]
    return Tube(pipe.step * np.arange(len(during) + 1), np.stack(bounds, axis=1))


@dataclass(frozen=True, eq=False)
class TubeProof(Proof):
    """After any `transient`, motions from the box `start` keep strictly within the outputs' `limits`.

    They arrive within `time`, and after that many `stages` are in the region of `stability`. There are no `limits`
    if the transient settles the question, or if only convergence is asked and the motions are in that region already.
    """

    method = "reachable bounds"
    decode_stability: ClassVar[Callable[..., Any]]
    question: Safety
    start: np.ndarray
    limits: np.ndarray | None
    stages: int
    time: float | None = None
    stability: StructuredProof | None = None
    transient: Transient | None = None

    def __post_init__(self) -> None:
        question, system = self.question, self.system
        if (self.stability and self.stability.question) is not question.stability:
            raise InputError("there must be a 'stability' certificate exactly when the problem asks for convergence")
        if (self.time is None) != (question.destination is None):
            raise InputError("a 'time' goes with `target` or `remain`")
        if self.limits is None and not self.transient and question.title != "stability":
            raise InputError("the certificate lacks its 'limits'")
        if system.dwell is None:
            raise InputError(f"the method '{self.method}' does not go with `dwell: minimize`")
        later = self.limits is not None or self.transient
        if self.stability and later and (system.timed or system.average or system.dwell is not ZERO):
            raise InputError("under a dwell time, a motion must start in the region of 'stability'")
        (low, high), (least, most) = self.start, system.domain.inner_box
        if not (np.maximum(low, least) < np.minimum(high, most)).all():
            raise InputError("'start' must be a box that overlaps the domain")

    @cached_property
    def _head(self) -> Tube | None:
        """The bounds until the `limits` apply."""
        if self.transient:
            return followed(self.question, self.start, self.transient)
        return Tube(np.zeros(1), self.start[:, None])

    @cached_property
    def _tail(self) -> Tube | None:
        """And from then on, with the times counted from there."""
        if self.limits is None or not self._head or self._head.ended:
            return None
        outputs = outputs_of(self.question)
        tube = Tube(*outputs.bounds(self._head.bounds[:, -1, : self.system.n], self.limits))
        for _ in range(self.stages - 1):
            tube = tube.extended(outputs)
        return tube

    @property
    def tube(self) -> Tube | None:
        head, tail = self._head, self._tail
        return head.then(tail) if head and tail and self.transient else tail or head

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
        question, tube, tail = self.question, self.tube, self._tail
        if not tube:
            yield "flowpipe", False
            return
        if self.stability:
            yield "approach", is_attracted(self.stability, tube.bounds[:, -1])
        if not (self.transient or tail):
            return
        outputs = outputs_of(question)
        if tail and self.limits is not None:
            low, high = hull(tail.bounds)
            yield "limits", (self.limits[0] < low).all() and (high < self.limits[1]).all()
            yield "unsafe", outputs.unsafe(Boxes(*tail.bounds))[1].all()
        else:
            yield "flowpipe", tube.ended or question.title == "stability"
        yield "edge", not (question.confined or self.stability) or outputs.stays(hull(tube.bounds))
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
        counts = {"stages": self.stages, "transient": self.transient and self.transient._asdict()}
        return {"method": self.method, **boxes, **counts, "time": self.time, "stability": stability}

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
        transient = None if data.get("transient") is None else Transient.decode(question.system, data["transient"])
        start = stored_array(data.get("start"), "start", 2, question.system.n)
        return cls(question, start, limits, stages, time, stability, transient)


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
