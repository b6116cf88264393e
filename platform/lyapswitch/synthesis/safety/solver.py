"""From a safety question to its verdict: when to learn, and when to look for a motion that fails."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from lyapswitch.checking.certificate import Certificate, StabilityCertificate
from lyapswitch.checking.kinds.safety import SafetyCertificate
from lyapswitch.checking.session import Session
from lyapswitch.core.deadline import check_time
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, number
from lyapswitch.core.model.system import MAX_DWELL_STEPS
from lyapswitch.core.proof.assignment import Flow, FunctionAssignment, Move
from lyapswitch.core.proof.conditions import Condition, Obligation
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.proof.family import Family
from lyapswitch.core.questions.barriers import Scope, signed, stands_still
from lyapswitch.core.questions.safety import Safety, approach_scope, complement
from lyapswitch.core.taylor.tape import approximate
from lyapswitch.falsification import RunWitness
from lyapswitch.falsification.confirm.safety import instability_refutes
from lyapswitch.falsification.search.motions import Explorer
from lyapswitch.synthesis.assignments import assignments
from lyapswitch.synthesis.line_search import bisect
from lyapswitch.synthesis.loop import Loop, Options
from lyapswitch.synthesis.safety.completion import BARRIERS, STAGES, Completion, plans
from lyapswitch.synthesis.safety.conserved import conserved_fences
from lyapswitch.synthesis.safety.extents import FEW
from lyapswitch.synthesis.safety.fitting import Hints
from lyapswitch.synthesis.safety.initial import require_starts
from lyapswitch.synthesis.safety.models import Frame
from lyapswitch.synthesis.safety.refutation import Refuter
from lyapswitch.synthesis.safety.samples import Samples, by_mode
from lyapswitch.synthesis.schedule import Plan
from lyapswitch.synthesis.solver import Solver
from lyapswitch.synthesis.stability.solver import StabilitySolver

if TYPE_CHECKING:
    from lyapswitch.checking.kinds.tubes import TubeCertificate

EFFORTS = {1: 0, 3: 1, 5: 2}  # before each of these stages, how hard to look for a witness
FENCING = (2, 4)  # the stages after which several barriers are tried together
BOUNDING = 3  # the stage before which the reachable states are bounded, unless there are many
TURNS = ((2.0, 20.0), (15.0, 90.0))  # from four to eight states: seconds for functions, and then for those bounds
BOUNDING_SECONDS = 30.0  # given to them otherwise, while functions may still serve
BY_BOUNDS_ALONE = "With so many states, only bounds on the reachable states are tried, with the default settings."
AFTER_ARRIVAL = (
    "It meets the target first, but `unsafe` and the domain's edge count for all time. To ask only until arrival, "
    "force a switch there to a mode whose dynamics are zero. `outside: ignore` lets motions leave the domain."
)
MOST_FENCES = 8
ENOUGH = 0.97  # of the share of the domain that simulation finds safe
GROWING_STAGES = 5  # that are spent on enlarging a region that is already proved
DWELL_STAGES = 2  # that are tried at each dwell time, while it is minimised


class SafetySolver(Solver):
    most_states = 250

    def __init__(self, question: Safety, session: Session, options: Options) -> None:
        super().__init__(question, session, options)
        self.question, self.system, self.loop = question, question.system, Loop(session, options)
        self.best: SafetyCertificate | TubeCertificate | None = None
        self.stability: StabilityCertificate | None = None
        self._shortfall = self._obstacle = ""
        self._may_bound = options.candidate == "auto" and not session.engine.external
        self._unranked = False  # whether a proved barrier led to no certificate: it may hold states that never arrive
        self._fences: dict[FunctionAssignment, list[Family]] = {}

    @classmethod
    def prepared(cls, question: Safety) -> Safety:
        large = question.system.n > Solver.most_states
        return (
            question.beside(StabilitySolver.prepared(question.stability))
            if question.stability and not large
            else question
        )

    @property
    def certificate(self) -> Certificate | None:
        return self.best

    def solve(self) -> str:
        reason, question = self._decide(), self.question
        if isinstance(self.witness, RunWitness) and question.title == "safety+reach":
            arrives = self.samples.explorer.margins["target"](self.witness.trajectory.states - self.system.centre) < 0
            return AFTER_ARRIVAL if arrives.any() else reason
        return reason

    def _decide(self) -> str:
        question, session = self.question, self.session
        session.require(definedness(self.system))
        self._prepare(self.system.dwell)
        require_starts(question, session, self.samples)
        boxes_serve = self.system.n <= Solver.most_states
        self.refuter = Refuter(self.samples, session, self._subproblem if boxes_serve else lambda *_: None)
        seconds = BOUNDING_SECONDS if boxes_serve else math.inf
        if self.system.n > FEW and (self._refuted(0) or self._bounded(seconds) or self._refuted(1) or not boxes_serve):
            return "" if self.best or self._refuted(2) else f"{BY_BOUNDS_ALONE} {self._obstacle}"
        for first, second in TURNS if question.initial and 3 < self.system.n <= FEW else ():
            if self._may_bound and not self._obstacle:
                with self.limited(first):
                    reason = self._by_functions()
                    if self.best or self.witness:  # a failure is not final: the search plans by the time that it has
                        return reason
                if self.best or self._refuted(0) or self._bounded(second):
                    return ""
        return self._by_functions()

    def _by_functions(self) -> str:
        question = self.question
        if question.stability and self._converges("quadratic" if question.initial else self.options.candidate):
            return self._shortfall
        if not self.witness and (self.stability or not question.stability):
            self._search()
        if question.stability and question.initial and not (self.best or self.witness or self._refuted(1)):
            first = self.stability
            if not self._converges(self.options.candidate) and self.stability and not first:
                self._search()
        if self.best or self._refuted(0, 1, 2):
            return "" if self.witness or not (self.best and self.best.bound) else self._shortfall
        check_time()
        return self._resistance()

    def _bounded(self, seconds: float) -> bool:
        """Try to bound all that is reachable from a box, unless that has failed. Says whether it did."""
        if self._may_bound and not self._obstacle:
            from lyapswitch.synthesis.safety.tubes import by_reachable_bounds

            with self.limited(seconds):
                try:
                    self.best = by_reachable_bounds(self.question, self.session, self.options, self.samples)
                    self._obstacle = "They were too wide: try a smaller `initial`, or more room round it."
                except InputError as error:
                    self._obstacle = f"They do not apply: {error}."
            if not self.best:
                check_time()
        return self.best is not None

    def _prepare(self, dwell: Expr | None) -> None:
        """With no dwell time, runs switch once at most, as a witness against every dwell time must."""
        self.samples = Samples(Explorer(self.question, approximate(dwell) if dwell else math.inf, self.loop.random))
        self.completion = Completion(self.loop, self.samples, self.options.candidate)

    def _converges(self, candidate: str) -> bool:
        """Look for a region of attraction. Says whether that alone settles the question."""
        assert self.question.stability
        options = self.options._replace(candidate=candidate) if self.options.candidate == "auto" else self.options
        solver = StabilitySolver(self.question.stability, self.session, options)
        try:
            self._shortfall = solver.solve()
        finally:
            if isinstance(found := solver.certificate, StabilityCertificate) and not solver.witness:
                self.stability = found
        if solver.witness and instability_refutes(self.question):
            self.witness = solver.witness
        return bool(self.witness) or (self.question.title == "stability" and self._accept(None))

    def _search(self) -> None:
        if self.system.dwell is not None:
            self._ladder(self.system.dwell, STAGES)
            return
        least = approximate(self.stability.family.assignment.dwell) if self.stability else 0.0
        discrete, unit = self.system.discrete, self.samples.explorer.paces[0]

        def holds(time: float) -> bool:
            earlier, self.best = self.best, None
            self._prepare(dwell := number(int(time) if discrete else Fraction(f"{time:.5g}")))
            try:
                return self._ladder(dwell, DWELL_STAGES)
            finally:
                self.best = self.best or earlier

        low = least
        for time in [least, *(least + (1 if discrete else unit) * 2**k for k in range(7))]:
            if self.witness or (discrete and time > MAX_DWELL_STEPS):
                break
            if holds(time):
                bisect(holds, time, low, 0.02 * time, whole=discrete)
                break
            low = time

    def _ladder(self, dwell: Expr, stages: int) -> bool:
        """Try barriers from the cheapest, and keep the best certificate. Says whether there is one."""
        question, choices = self.question, assignments(self.system, dwell, self.loop.random)
        for stage in range(stages):
            self.completion.stage = stage
            if not self.best and stage in EFFORTS and self._refuted(EFFORTS[stage]):
                return False
            if stage == BOUNDING and question.initial and self._bounded(BOUNDING_SECONDS):
                return True
            if stage == 1 and question.initial and (fences := conserved_fences(choices[0], self.completion)):
                tries = [plan for k in (0, 1) for plan in plans(choices[0], BARRIERS, k, self.options.candidate)]
                if any(self._attempt(plan, core, fences) for plan in tries for core in self._cores(choices[0])):
                    return True
            for plan in self._plans(choices, stage):
                if any(self._attempt(plan, has_core) for has_core in self._cores(plan.assignment)) and question.initial:
                    return True
                if self.best and self.best.share > ENOUGH * self.samples.labelled[2]:
                    return True
            if question.initial and stage in FENCING and self._fenced(choices[-1], 3):
                return True
            if question.initial and not stage and choices[-1].count > 1 and self._fenced(choices[0], 0):
                return True  # shared planes cost far less than a function for each mode
            if self.best and stage + 1 >= GROWING_STAGES:
                break
        return self.best is not None

    def _plans(self, choices: list[FunctionAssignment], stage: int) -> Iterator[Plan]:
        """Planes are shared by all modes, and quadratics tried in every assignment. Later, the most general serves."""
        if stage == 0:
            choices = choices[:1]
        elif stage > 1 or self.system.dwell is None:
            choices = choices[-1:]
        for assignment in choices:
            yield from plans(assignment, BARRIERS, stage, self.options.candidate)

    def _cores(self, assignment: FunctionAssignment) -> list[bool]:
        """Whether to do without a core, which needs `remain` itself to be invariant, or with one; or each in turn."""
        if self.question.remain is None:
            return [False]
        return [False, True] if self.question.remain_is_plain and not self.samples.leaves_remain() else [True]

    def _hints(self, plan: Plan) -> Hints:
        samples, stage, question = self.samples, self.completion.stage, self.question
        stalled = samples.stalled(self.stability)
        hints = Hints(samples.whole, samples.explorer.paces, samples.drawn, outside=stalled)
        if not question.initial or (stage > 1 and self._unranked):
            good, bad, _ = samples.labelled
            outside = by_mode([*bad.items(), *stalled.items()])
            hints = hints._replace(outside=outside, wanted={} if question.initial else good)
        timed = plan.assignment.clocked or len(plan.assignment.serves) > len(self.system.modes)
        if question.initial and stage:
            reached = samples.reached
            hints = hints._replace(inside={} if timed else reached)
            if reached:  # a region that is small beside the domain is learned in its own size
                own = Frame.around(by_mode(("", rows) for rows in reached.values())[""])
                if (share := (own.scale / samples.whole.scale).max()) < 0.2:
                    hints = hints._replace(frame=Frame(own.centre, samples.whole.scale * max(3 * share, 1e-3)))
        return hints

    def _threats(self, scope: Scope) -> dict[object, list[Condition]]:
        """The conditions that keep a region from each case of `unsafe` and each wall, of those that the scope meets."""
        question, threats = self.question, dict[object, list[Condition]]()
        for condition in question.barrier(scope, question.remain is not None):
            if condition.name in ("unsafe", "edge", "stay") and self._occurs(condition):
                cases = [case for case in question.unsafe or () if set(case) <= set(condition.where.atoms)]
                threats.setdefault((condition.name, condition.where.face, *cases), []).append(condition)
        return threats

    def _fenced(self, assignment: FunctionAssignment, stage: int) -> bool:
        """Shut out one threat at a time. Simple barriers together can turn corners that one alone cannot."""
        tries = [plan for k in range(stage + 1) for plan in plans(assignment, BARRIERS, k, self.options.candidate)]
        fences = self._fences.setdefault(assignment, [])
        threats = self._threats(scope := Scope(assignment).within_all(fences))
        waiting = list(threats) if len(threats) > 1 or fences else []
        failed = 0
        while failed < len(waiting) and len(fences) < MOST_FENCES:
            key = waiting.pop(0)
            conditions, number = self.question.fence(scope) + threats[key], (len(fences), failed)
            found = (
                self.completion.learn(plan, "a fence", conditions, self._hints(plan)._replace(outside={}), number)
                for plan in tries
            )
            if fence := next(filter(None, found), None):
                fences.append(fence)
                threats, failed = self._threats(scope := scope.within(fence)), 0
                waiting = [key for key in waiting if key in threats]
            else:
                waiting, failed = [*waiting, key], failed + 1
        closing = tries if fences and not waiting else []
        return any(self._attempt(plan, core, fences) for plan in closing for core in self._cores(assignment))

    def _occurs(self, condition: Condition) -> bool:
        return bool(self.session.prover.failures([Obligation(condition.name, "", ONE, condition.where)], 20_000))

    def _attempt(self, plan: Plan, has_core: bool, fences: Sequence[Family] = ()) -> bool:
        question, completion, samples = self.question, self.completion, self.samples
        scope, hints = Scope(plan.assignment).within_all(fences), self._hints(plan)
        conditions = question.barrier(scope, has_core)
        if fences:
            hints = hints._replace(outside={})
        if question.destination is not None:  # no ranking function falls where a mode stands still
            motions: list[Flow | Move] = [*plan.assignment.flows, *plan.assignment.moves]
            still = [motion for motion in motions if stands_still(motion)]
            conditions += signed("progress", scope.where(complement(question.destination)), still, -1)
        if not (barrier := completion.learn(plan, "the barrier", conditions, hints, has_core, len(fences))):
            return False
        self._unranked = question.destination is not None or question.stability is not None
        region, parts = scope.within(barrier), dict[str, Any](fences=tuple(fences))
        if has_core:
            parts["core"] = completion.core(region)
            if not parts["core"]:
                return False
        if question.destination is not None:
            scope, frame = question.travel(region, parts.get("core")), samples.frame_of(question.destination)
            parts["arrival"] = completion.ranking("the arrival", scope, frame, samples.duration)
            if not parts["arrival"]:
                return False
        if self._accept(barrier, **parts):
            return True
        if not (self.stability and question.initial):
            return False
        try:
            scope = approach_scope(region, self.stability)
        except InputError:
            return False
        frame = Frame(
            0 * samples.whole.centre, samples.whole.scale * max(self.stability.share, 1e-6) ** (1 / self.system.n)
        )
        approach = completion.ranking("the approach", scope, frame, 5 * samples.explorer.paces[0])
        return approach is not None and self._accept(barrier, **parts, approach=approach)

    def _accept(self, barrier: Family | None, **parts: object) -> bool:
        """The one way to `best`: every obligation of the certificate, as `check` would list them, is proved."""
        if self.question.stability and not self.stability:
            return False
        found = SafetyCertificate(self.question, barrier, stability=self.stability, **parts)  # type: ignore[arg-type]
        if not self.session.accepts(found):
            return False
        if self.best is None or found.share > self.best.share:
            self.best = found
        return True

    def _refuted(self, *efforts: int) -> bool:
        for effort in efforts:
            self.witness = self.witness or self.refuter.find(effort, self.observations)
        return self.witness is not None

    def _subproblem(self, question: Safety, stages: int) -> SafetyCertificate | None:
        """A certificate for another question, from the first stages, with no search for a witness."""
        left = check_time()
        session = Session(question, None if left == math.inf else left, workers=0)
        solver = SafetySolver(question, session, Options(self.options.seed))
        solver._prepare(dwell := question.system.dwell or ZERO)
        solver.refuter, solver._may_bound = Refuter(solver.samples, session, None), False
        solver._ladder(dwell, stages)
        return solver.best if isinstance(solver.best, SafetyCertificate) else None

    def _resistance(self) -> str:
        question, session = self.question, self.session
        if question.stability and not self.stability:
            return f"No region of attraction was found. {self._shortfall}"
        sentences = ["No candidate met every condition, and no trajectory was proved to fail."]
        if not question.initial:
            sentences = ["No region was found. With no `initial` there is nothing to refute: give one to ask about it."]
        if session.resisted:
            sentences.append(session.describe(session.resisted))
        other = "" if self.options.candidate == "auto" else ", or the candidate `auto`"
        sentences.append(f"Try more room between the sets{other}.")
        return " ".join(sentences)
