"""Which way a stability question is tried: by boxes in all its states, by its structure, or both."""

import itertools
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np

from lyapswitch.checking.certificate import StabilityCertificate
from lyapswitch.checking.kinds.large import (
    CompositeCertificate,
    InvarianceCertificate,
    MatrixCertificate,
    PostnikovCertificate,
    Structured,
)
from lyapswitch.checking.session import Session
from lyapswitch.core.deadline import check_time
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import ALWAYS
from lyapswitch.core.expressions.graph import ZERO
from lyapswitch.core.model.reader import MAX_STATES
from lyapswitch.core.proof.continuation import continuation
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.questions.large.structured import StructuredProof, is_linear, require_covered
from lyapswitch.core.questions.stability import Stability
from lyapswitch.falsification import Depth
from lyapswitch.reporting.measure import log_ball
from lyapswitch.simulation.jacobians import linearised
from lyapswitch.synthesis.large.finite_steps import by_finite_steps
from lyapswitch.synthesis.large.invariance import by_invariance
from lyapswitch.synthesis.loop import Options
from lyapswitch.synthesis.schedule import Plan
from lyapswitch.synthesis.solver import Solver
from lyapswitch.synthesis.stability.advice import after_refutation
from lyapswitch.synthesis.stability.solver import REGION_ALONE, StabilitySolver

FEWEST = 4  # states for which structure is tried
FEW = 8  # states up to which boxes come first
RIVALS = 12  # states up to which boxes may still find a larger region
BOTH_STRUCTURES = 40  # states, past which subsystems are tried as soon as matrices have proved any region
QUICK = 2.0  # seconds within which a proof of convergence by boxes is returned as it is
RIVAL_SECONDS = 15.0  # given to the second way, when the first has a certificate or has used up the rest
SECONDS_A_STATE = 1.0  # more for subsystems, when matrices have given a certificate
SHAPING_SECONDS = 3.0  # more for each state, for an intersection
CHEAP_DEGREE = 4
GAIN = 0.5  # for each state: the most by which several functions are expected to raise an ellipsoid's log volume
MOST_SPLITS = 3  # that are tried while there is no certificate; otherwise one
ONLY_A_REGION = "`goal: domain` needs sectors that span the domain; `goal: region` allows narrower, and subsystems."


class LargeSolver(StabilitySolver):
    """Adds the proofs by structure to those by boxes, and keeps the certificate that claims more."""

    most_states = MAX_STATES

    def __init__(self, question: Stability, session: Session, options: Options) -> None:
        super().__init__(question, session, options)
        self._structured: Structured | None = None
        self._ellipsoid: MatrixCertificate | None = None  # the largest that all the modes share
        self._obstacles: list[str] = []
        self._structure_due = False  # whether boxes go first, and structure has not been tried yet
        self._settled = False  # whether no quadratic or network could prove much more

    @classmethod
    def prepared(cls, question: Stability) -> Stability:
        return question if question.system.n > Solver.most_states else super().prepared(question)

    @property
    def certificate(self) -> StabilityCertificate | Structured | None:
        boxed, structured = self.synthesis.best, self._structured
        if boxed is None or structured is None:
            return boxed or structured
        return max([structured, boxed], key=lambda found: (not found.bound, -(found.dwell or 0), found.share))

    def solve(self) -> str:
        reason, found = self._in_turn(), self.certificate
        if not self.witness and (found is None or found.bound):
            self._structured = self._weaker_function or self._structured
        if (found := self.certificate) is None or not isinstance(found, InvarianceCertificate):
            return reason
        self.session.turn_to(found.question)
        return self._caveat()

    def _in_turn(self) -> str:
        system, n = self.system, self.system.n
        if self.options.candidate not in ("auto", "quadratic"):
            if n > Solver.most_states:
                raise InputError(f"past {Solver.most_states} states, use the candidate 'auto' and the learner 'fast'")
            return super().solve()
        if n < FEWEST and not system.subsystems:
            return super().solve()
        if n <= FEW and not (system.subsystems or (n > FEWEST and self._only_disturbed)):
            return self._boxes_first()
        reason = self._structure_first()
        return after_refutation(self.question, self.witness) if self.witness else reason

    def _structure_first(self) -> str:
        system, n = self.system, self.system.n
        self.session.require(definedness(system))
        if not self._modes_stable and system.rests(system.motions) and self._refuted(Depth.LINEARISATIONS):
            return ""
        self._by_structure()
        if self._structured:
            if n <= RIVALS and not self._settled and not system.subsystems:
                with self.limited(RIVAL_SECONDS):
                    super().solve()
            if n <= Solver.most_states and self._rests and self._caveat():
                with self.limited(QUICK):
                    self._refuted(Depth.THOROUGH)
            return self._caveat()
        if n <= Solver.most_states:
            return super().solve()
        if self._refuted(Depth.THOROUGH):
            return ""
        check_time()
        return " ".join([f"With {n} states, only a proof by the system's structure is tried.", *self._obstacles])

    def _attempt(self, plan: Plan) -> bool:
        if self._structure_due and plan.learner.neural and self.question.regional and not self._regions.finished:
            self._by_structure()  # now, since growth takes all the time that is left
        costly = plan.learner.neural or max(plan.shape) > CHEAP_DEGREE
        if costly and not self.synthesis.best and self._weaker_function:
            self._structured = self._weaker_function
            return True
        return super()._attempt(plan)

    @cached_property
    def _weaker_function(self) -> Structured | None:
        """A proof by a quadratic that falls only after several steps, or only in the states that must converge."""
        if self.options.candidate != "auto":
            return None
        if self.system.discrete:
            return by_finite_steps(self.question, self.session)
        return by_invariance(self.question, self.session, self.synthesis.random)

    def _boxes_first(self) -> str:
        left, reason, self._structure_due = check_time(), None, True
        with self.limited(left - min(RIVAL_SECONDS, left / 5)):
            reason = super().solve()
        reason = self.session.out_of_time() if reason is None else reason
        converges = self._structured or (self.synthesis.best and not self.synthesis.best.bound)
        quick = converges and time.monotonic() < self.session.start + QUICK
        if self._structure_due and not (self.witness or quick):
            self._by_structure()
        return self._caveat() if self._structured and self.certificate is self._structured else reason

    def _caveat(self) -> str:
        found = self._structured
        alone = found and found is self.certificate and not (found.everywhere or self.question.regional)
        return REGION_ALONE if alone else ""

    @property
    def _only_disturbed(self) -> bool:
        """Whether something moves x*, and no relay or invariant may undo that."""
        return not (self._rests or self.system.signs) and all(formula == ALWAYS for formula in self.system.formulas)

    @cached_property
    def _jacobians(self) -> np.ndarray:
        return linearised(self.system, self.system.box[:, self.system.n : -2].mean(axis=0, keepdims=True))[0]

    @property
    def _modes_stable(self) -> bool:
        values = np.linalg.eigvals(self._jacobians)
        return bool((np.abs(values) < 1 if self.system.discrete else values.real < 0).all())

    def by_structure(self) -> Structured | None:
        """The best proof by structure alone."""
        self._by_structure()
        return self._structured

    def _by_structure(self) -> None:
        self._structure_due = False
        try:
            require_covered(self.question, on_a_side=True, at_rest=False)
        except InputError as error:
            self._obstacles.append(f"That does not apply here: {error}.")
            return
        obligations = [*definedness(self.system), *continuation(self.system, self.system.dwell or ZERO)]
        for failure in self.session.prove("the system", "none", obligations) if obligations else ():
            self._obstacles.append(self.session.describe(failure))
            return
        if not self._rests:
            self._by_absorbing_ellipsoids()
            return
        by_matrices, given = self._by_matrices(), bool(self.system.subsystems)
        if not given:
            self._within_reason(itertools.islice(by_matrices, 1 if self.system.n > BOTH_STRUCTURES else None))
        self._within_reason(self._by_subsystems())
        if not isinstance(self._structured, CompositeCertificate):
            self._within_reason(by_matrices)
        if self.question.regional and self.options.candidate == "auto" and not given:
            self._within_reason(self._by_intersection(), SHAPING_SECONDS)

    def _by_absorbing_ellipsoids(self) -> None:
        from lyapswitch.synthesis.large.disturbances import ultimate_bounds

        if self.certificate:  # boxes give a narrower bound
            return
        try:
            for found in filter(self.session.accepts, ultimate_bounds(self.question, self.session)):
                self._structured, self._settled = found, True
        except InputError as error:
            self._obstacles.append(f"Matrix inequalities do not apply: {error}.")
        else:
            self._obstacles.append("No ellipsoid was found that absorbs the disturbance; try narrower ranges.")

    def _within_reason(self, proofs: Iterator[StructuredProof], each: float = SECONDS_A_STATE) -> None:
        """Keep the best of them. If there is a certificate already, they get only so much time for `each` state."""
        roundest = log_ball(self.system.n) - self.system.n * math.log(2)  # the largest ellipsoid's share of a box
        seconds = RIVAL_SECONDS + each * self.system.n if self._structured else math.inf
        with self.limited(seconds):
            for found in proofs:
                assert isinstance(found, MatrixCertificate | PostnikovCertificate | CompositeCertificate)
                best = self._structured
                if (not best or found.log_share > best.log_share) and self.session.accepts(found):
                    self._structured = found
                    self._settled |= not isinstance(found, MatrixCertificate) and found.log_share > roundest
        if not self._structured:
            check_time()

    def _by_subsystems(self) -> Iterator[StructuredProof]:
        from lyapswitch.synthesis.large.networks import Network
        from lyapswitch.synthesis.large.splits import splits

        system, given = self.system, self.system.subsystems
        if self.question.whole_domain and not (system.is_global or is_linear(system)):
            self._obstacles.append(ONLY_A_REGION)
            return
        matrices_suffice = is_linear(system) and not self.question.regional and not system.domain.origin_on_a_side
        if not given and (self.options.candidate != "auto" or matrices_suffice):
            return
        found = [given] if given else splits(self._jacobians, system.domain.scale, system.discrete)
        cause = "none was found in which each is stable and outweighs its neighbours; `subsystems` can name one"
        for split in itertools.islice(found, 1 if self._structured else MOST_SPLITS):
            try:
                random = np.random.default_rng(self.options.seed)
                network = Network(self.question, self.session, split, self._jacobians, random)
            except InputError as error:
                cause = str(error)
                continue
            to_beat = self._structured.log_share if self._structured else -math.inf
            if proof := network.prove(system.dwell or ZERO, to_beat):
                yield proof
                return
        self._obstacles.append(f"A split into subsystems did not do: {cause}.")

    def _by_matrices(self) -> Iterator[StructuredProof]:
        from lyapswitch.synthesis.large.matrices import MatrixSearch

        try:
            require_covered(self.question)
            search = MatrixSearch(self.question, self.session, MatrixCertificate)
        except InputError as error:
            self._obstacles.append(f"Matrix inequalities do not apply: {error}.")
            return
        for proof in search.proofs():
            self.session.record("matrix inequalities", proof.family, "proved")
            self._settled |= not search.confined
            if isinstance(proof, MatrixCertificate) and len(proof.matrices) == 1:
                self._ellipsoid = proof
            yield proof
        self._obstacles.append("No quadratics were found that meet the matrix inequalities.")

    def _by_intersection(self) -> Iterator[StructuredProof]:
        from lyapswitch.synthesis.large.postnikov import PostnikovSearch

        start, best = self._ellipsoid, self._structured
        if start and best and start.log_share + GAIN * self.system.n > best.log_share:
            with suppress(InputError, np.linalg.LinAlgError):
                search = PostnikovSearch(start, self.session, np.random.default_rng(self.options.seed))
                yield from search.proofs(PostnikovCertificate)
