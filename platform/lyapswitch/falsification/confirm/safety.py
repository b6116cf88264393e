"""The proof of each kind of witness against a question of safety or reachability."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import NEVER, Atom, Formula, at, both, closure, either
from lyapswitch.core.expressions.graph import ZERO, Expr, substitute
from lyapswitch.core.expressions.parser import normal
from lyapswitch.core.proof.prover import Prover
from lyapswitch.core.proof.searcher import LocalSearcher
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.question import Question
from lyapswitch.core.questions.safety import Safety, SafetyProof
from lyapswitch.core.taylor.tape import bounds
from lyapswitch.falsification.confirm import equilibria, finite_runs
from lyapswitch.falsification.confirm.boundaries import away, exactly, within
from lyapswitch.falsification.confirm.courses import RESTING, TRAPPED, Course, avoiding
from lyapswitch.falsification.confirm.witness_data import constant


def must_converge(question: Safety) -> bool:
    """Whether every state must tend to the equilibrium. If a mode does not rest there, a bound would answer too."""
    system = question.system
    return bool(question.stability) and system.rests(system.motions)


def _in_range(question: Safety, texts: tuple[str, ...]) -> bool:
    system = question.system
    ranges = (system.parameters if system.discrete else system.ranges).values()
    return len(texts) == len(ranges) and all(
        bounds(constant(text) - low)[0] >= 0 and bounds(high - constant(text))[0] >= 0
        for text, (low, high) in zip(texts, ranges, strict=True)
    )


def starts(question: Safety, mode: str) -> Formula:
    """Where a motion may start in that mode."""
    system, own = question.system, (question.initial or {}).get(mode, ())
    return both([own, closure(system.modes[mode].where), within(system.domain.walls(system.y))])


def _rests(question: Safety, course: Course) -> bool:
    """An initial state is an equilibrium of a mode that may stay active, and is not where motions must come."""
    system = question.system.off_surfaces()
    values: Mapping[int, Expr] = {system.n + k: constant(text) for k, text in enumerate(course.stretches[0].values)}
    field, start = tuple(substitute(system.modes[course.mode].field, values)), course.start(system)
    missed = [avoiding(goal) for goal in (question.target, question.remain) if goal is not None]
    missed += [away(system, ZERO)] if must_converge(question) else []
    turn, outside = [equilibria.Move(starts(question, course.mode), field)], either(missed)
    return system.stay(course.mode).most is None and equilibria.is_fixed(system, turn, outside, start)


def trap(question: Safety, course: Course, alone: bool, goal: str) -> Safety:
    """The question whether all motions from the course's start stay in the domain and miss a goal for ever.

    The parameters are held at the course's values, and if `alone` no switch is taken. The `goal` is the key `target`
    or `remain`, or `goal` for a ball round the equilibrium. If it is `staying`, the question is instead whether they
    keep to a region from all of which they come outside `remain`, so that they do so again and again.

    Raises:
        InputError: if no motion of that question need be one of this.
    """
    system, source = question.system, question.statement.source
    recurs, goal = goal == "staying", "remain" if goal == "staying" else goal
    is_asked = must_converge(question) if goal == "goal" else goal in ("target", "remain") and goal in source
    if not is_asked:
        raise InputError("the problem has no such goal")
    unsafe = source.get(goal)
    if goal == "goal":
        offsets = zip(system.states, system.centre.tolist(), (system.domain.scale / 200).tolist(), strict=True)
        unsafe = " and ".join(f"abs({name} - ({centre!r})) <= {size!r}" for name, centre, size in offsets)
    keys = dict.fromkeys(("target", "remain", "outside", "goal", "exclude"))
    point = " and ".join(f"{name} == ({text})" for name, text in zip(system.states, course.point, strict=True))
    keys |= {"unsafe": unsafe, "initial": {course.mode: point}}
    if alone:
        if system.stay(course.mode).most is not None:
            raise InputError("the mode may not stay active")
        own = {key: value for key, value in source["modes"][course.mode].items() if key != "dwell"}
        keys |= {"modes": {course.mode: own}, "switching": None, "dwell": None}
    elif system.dwell is None:
        raise InputError("there is no dwell time")
    held = dict(zip(system.parameters, course.stretches[0].values, strict=False))
    parameters = {key: held.get(normal(key), value) for key, value in (source.get("parameters") or {}).items()}
    problem = Problem(question).replace(**keys)
    found = (problem.held(parameters) if held else problem).question
    assert isinstance(found, Safety)
    same_values = all(found.system.names[name] is constant(text) for name, text in held.items())
    if not (same_values and exactly(starts(found, course.mode), course.start(found.system))):
        raise InputError("a value uses a name that the problem has taken")
    shifted = [y + a - b for y, a, b in zip(system.y, system.origin, found.system.origin, strict=True)]
    if goal == "goal" and not exactly(at(found.unsafe or (), shifted), (ZERO,) * system.n):
        raise InputError("the equilibrium is not in the set that is missed")
    if recurs:  # with `unsafe` asked too, the question is not settled on arrival
        return replace(found, typed_sets={"unsafe": NEVER, "target": avoiding(found.typed_sets["unsafe"])})
    return found


def _trapped(question: Safety, course: Course) -> bool:
    data = course.proof or {}
    asked = trap(question, course, data.get("alone") is True, str(data.get("goal")))
    return not Prover(asked.system, LocalSearcher()).failures(SafetyProof.decode(asked, data).obligations())


def confirmed(question: Safety, course: Course) -> bool:
    """True only if the course shows that the answer is no. The problem's terms must be defined where they are used."""
    try:
        with np.errstate(all="ignore"):
            if not all(_in_range(question, stretch.values) for stretch in course.stretches):
                return False
            if course.kind == RESTING:
                return _rests(question, course)
            if not exactly(starts(question, course.mode), course.start(question.system)):
                return False
            if course.kind == TRAPPED:
                return _trapped(question, course)

            return finite_runs.confirm(question, course)
    except ArithmeticError, InputError:
        return False


def instability_refutes(question: Question) -> bool:
    """Whether a witness against stability refutes the whole question.

    If that is asked of a region alone, the witness starts near the equilibrium, so those states must be initial.
    """
    if question.system.is_global and "initial" in question.statement.source:  # which a global question does not keep
        question = Problem(question).replace(domain={"ball": 1}).question
    if not isinstance(question, Safety):
        return True
    if not question.stability or not question.stability.regional:
        return bool(question.stability)
    zeros = dict.fromkeys(range(question.system.n), ZERO)

    def strictly(atom: Atom) -> bool:
        return atom.relation != "==" and bounds(substitute([atom.expr], zeros)[0])[1] < 0

    def inner(formula: Formula) -> bool:
        return any(all(map(strictly, case)) for case in formula)

    return question.initial is None or all(inner(question.initial.get(mode, ())) for mode in question.system.modes)
