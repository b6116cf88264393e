"""Evidence against a question of safety or reachability: one motion, from one start."""

from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from lyapswitch.core import documents
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import substitute
from lyapswitch.core.model.system import Switch
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.safety import Safety
from lyapswitch.core.taylor.tape import Tape, approximate
from lyapswitch.falsification.confirm import safety
from lyapswitch.falsification.confirm.courses import DEPARTURE, EXIT, RESTING, TRAPPED, UNSAFE, Course, Stretch
from lyapswitch.falsification.confirm.kinds import is_defined
from lyapswitch.falsification.confirm.witness_data import Claim, Leg, constant
from lyapswitch.falsification.search.motions import STAY, Explorer, Script
from lyapswitch.falsification.witness import Evidence, Observation, Witness, stored_number
from lyapswitch.simulation.charts import Atlas
from lyapswitch.simulation.flow import flow_of
from lyapswitch.simulation.runs import Run
from lyapswitch.simulation.trajectory import End, Piece, Trajectory

MAX_STRETCHES, MAX_STEPS = 10_000, 100_000
MOST_LISTED = 6  # stays in a description
FATES = {
    UNSAFE: "meets the unsafe set {when}",
    EXIT: "leaves the domain {when}",
    DEPARTURE: "reaches the target, and is outside `remain` {when}",
    RESTING: "may rest there for ever, so it never {goal}",
    TRAPPED: "may stay in the domain for ever on a path that never {goal}",
}
GOALS = {"target": "reaches the target", "remain": "enters `remain`", "goal": "comes to the equilibrium"}
GOALS["staying"] = "ends up in `remain` for good"


def _if_forced(run: Run, switches: list[Switch], forced: bool) -> Switch | None:
    return switches[0] if forced else None


class RunEvidence(Evidence):
    """`course` has the start, the switches and the parameters' values. `parameters` has those that it starts with."""

    def __init__(self, problem: Problem, course: Course) -> None:
        assert isinstance(problem.question, Safety)
        self.question, self.course = problem.question, course
        system, mode, legs = problem.system, course.mode, []
        for stretch in course.stretches:
            mode = mode if stretch.switch is None else system.switches[stretch.switch].target
            legs.append(Leg(mode, float(stretch.duration)))
        values = dict(zip(system.parameters, course.stretches[0].values, strict=False))
        super().__init__(problem, Claim(course.kind, tuple(legs), course.point), values)

    def _goal(self) -> str:
        if self.course.proof:
            return GOALS.get(str(self.course.proof.get("goal")), "arrives")
        margins, y = Explorer(self.question, 0.0, np.random.default_rng(0)).margins, self._start[None]
        missed = (name for name in ("target", "remain") if name in margins and margins[name](y)[0] > 0)
        return GOALS[next(missed, "goal")]

    @cached_property
    def _start(self) -> np.ndarray:
        return np.array([approximate(part) for part in self.course.start(self.question.system)])

    @cached_property
    def description(self) -> str:
        system, course, stays = self.question.system, self.course, list[list[Any]]()
        for stretch, leg in zip(course.stretches, self.claim.legs, strict=True):
            if stretch.switch is not None or not stays:
                stays.append([leg.mode, 0.0])
            stays[-1][1] += leg.duration
        time = sum(duration for _, duration in stays)
        when = f"at step {time:.0f}" if system.discrete else f"at time {time:.4g}"
        fate = FATES[course.kind].format(when=when, goal=self._goal() if course.kind in (RESTING, TRAPPED) else "")
        start = ", ".join(f"{name} = {x:.7g}" for name, x in zip(system.states, self.claim.start, strict=True))
        words = f"From {start}" + (f" in mode '{course.mode}'" if len(system.modes) > 1 else "")
        if self.proved:
            words += f", a trajectory {fate}."
        else:
            words += f", a simulated run {fate}, but that could not be proved."
        if any(stretch.switch is not None for stretch in course.stretches):
            listed = ", then ".join(f"'{mode}' for {duration:.4g}" for mode, duration in stays[:MOST_LISTED])
            words += f" It is in {listed}" + (f", and {len(stays) - MOST_LISTED} more." if stays[MOST_LISTED:] else ".")
        if self.parameters:
            varies = len({stretch.values[: len(self.parameters)] for stretch in course.stretches}) > 1
            values = ", ".join(f"{name} = {value}" for name, value in self.parameters.items())
            words += f" It starts with {values}, and the values change on the way." if varies else f" It has {values}."
        return words

    @cached_property
    def trajectory(self) -> Trajectory:
        with np.errstate(all="ignore"):
            pieces = self._endless() if self.kind in (RESTING, TRAPPED) else self._followed()
        return Trajectory.join(self.question.system, pieces, End.LEFT_DOMAIN if self.kind == EXIT else End.DURATION)

    def _endless(self) -> list[Piece]:
        system, mode, y = self.question.system, self.course.mode, self._start
        if self.kind == RESTING:
            return [Piece(np.array([[0.0, *y], [1.0, *y]]), mode)]
        values = np.array([[approximate(constant(text)) for text in self.parameters.values()]])
        explorer = Explorer(self.question, approximate(system.dwell) if system.dwell else 0.0, np.random.default_rng(0))
        path = explorer.run(Script(mode, y, np.inf, np.array([STAY]), values), 300).path
        return [Piece(np.array([[t, *y]]), str(m)) for t, y, m in zip(path.times, path.states, path.modes, strict=True)]

    def _followed(self) -> list[Piece]:
        system, y, time = self.question.system, self._start, 0.0
        plain, pieces = system.off_surfaces(), [Piece(np.array([[0.0, *y]]), self.course.mode)]
        for stretch, (mode, duration, *_) in zip(self.course.stretches, self.claim.legs, strict=True):
            values = {system.n + k: constant(text) for k, text in enumerate(stretch.values)}
            if stretch.switch is not None and (reset := plain.switches[stretch.switch].reset):
                y = Tape(substitute(reset, values))(y[None])[0]
            field, rows = tuple(substitute((plain if system.discrete else system).modes[mode].field, values)), [y]
            if system.discrete:
                step = Tape(field)
                for _ in range(int(duration)):
                    rows.append(step(rows[-1][None])[0])
                path = np.column_stack([np.arange(len(rows)), rows])[int(duration > 0) :]
            elif stretch.partner:
                point = np.concatenate([y, [approximate(value) for value in values.values()], [1.0, 0.0]])
                run = Run(Atlas(system), point, mode, 0.0, _if_forced, lambda: np.inf)
                run.until(duration)
                path = np.vstack([piece.rows for piece in run.pieces])
            else:
                path = flow_of(field, (), tuple(system.domain.scale)).advance(y, duration, tolerance=1e-11).rows
            path[:, 0] += time
            pieces.append(Piece(path, mode, stretch.partner))
            time, y = path[-1, 0], path[-1, 1:]
        return pieces


class RunObservation(RunEvidence, Observation):
    """A simulated run that fails, and that could not be proved to. It refutes nothing."""


class RunWitness(RunEvidence, Witness):
    """A motion that is proved to fail, or never to arrive."""

    def replay(self) -> bool:
        return is_defined(self.question.system) and safety.confirmed(self.question, self.course)

    def to_json(self) -> str:
        stretches = [one._asdict() | {"duration": str(one.duration)} for one in self.course.stretches]
        return self._document(**self.course._asdict() | {"stretches": stretches})


def _stretch(problem: Problem, node: documents.Node, raw: Any) -> Stretch:
    keys, system = node.mapping(Stretch._fields, required=Stretch._fields), problem.system
    switch, duration = raw["switch"], constant(stored_number(keys["duration"])).rational
    if switch is not None and (type(switch) is not int or not 0 <= switch < len(system.switches)):
        keys["switch"].fail("expected null or the index of one of the problem's switches")
    if duration is None or not 0 <= duration < (MAX_STEPS if system.discrete else 1e30):
        keys["duration"].fail(f"expected a time, or a count of steps under {MAX_STEPS:,}")
    values = tuple(map(stored_number, keys["values"].items()))
    if len(values) != len(system.parameters if system.discrete else system.ranges):
        keys["values"].fail("expected a value for each parameter with a range, and in continuous time for each sign")
    partner = keys["partner"].choice(system.modes) if raw["partner"] else ""
    return Stretch(switch, Fraction(duration), values, bool(raw["surface"]), partner)


def _read(content: dict[str, Any], path: str) -> RunWitness:
    proof = content.get("proof")
    keys = documents.wrap(content | {"proof": None}, path).mapping(
        required=("kind", "mode", "point", "stretches", "problem")
    )
    problem = Problem(keys["problem"], content.get("name") or "")
    problem.system.require_closed()
    if not isinstance(problem.question, Safety) or not isinstance(proof, dict | None):
        raise InputError(
            f"{path}: this kind of witness needs a problem with `initial`, and a 'proof' that is an object"
        )
    if not 1 <= len(keys["stretches"].items()) <= MAX_STRETCHES:
        keys["stretches"].fail(f"there must be at least one, and the limit is {MAX_STRETCHES:,}")
    if len(keys["point"].items()) != problem.system.n:
        keys["point"].fail(f"expected {problem.system.n} numbers")
    if not isinstance(mode := content["mode"], str) or mode not in problem.modes:
        keys["mode"].fail(f"unknown mode; {documents.suggestion(str(mode), problem.modes)}")
    stretches = tuple(
        _stretch(problem, *pair) for pair in zip(keys["stretches"].items(), content["stretches"], strict=True)
    )
    point = tuple(map(stored_number, keys["point"].items()))
    return RunWitness(problem, Course(content["kind"], mode, point, stretches, proof))


Witness.readers.update(dict.fromkeys(FATES, _read))
