"""Which kinds of switching law to try, and in what order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lyapswitch.checking.kinds.switching import SwitchingCertificate
from lyapswitch.checking.session import Session
from lyapswitch.core.expressions.graph import ZERO
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.questions.switching.levels import LevelLaw
from lyapswitch.core.questions.switching.question import Box, Law, SwitchingDesign
from lyapswitch.core.questions.switching.table import MAX_STATES, TableLaw
from lyapswitch.synthesis.loop import Options
from lyapswitch.synthesis.safety.initial import require_starts
from lyapswitch.synthesis.solver import Solver
from lyapswitch.synthesis.switching.averaging import steepest_laws
from lyapswitch.synthesis.switching.levels import levelled
from lyapswitch.synthesis.switching.lookahead import Lookahead, holds
from lyapswitch.synthesis.switching.tables import Tables

BUDGETS = (20_000_000, 500_000)  # boxes for a first law, and for one that may be better
WORTHWHILE = 0.06  # the least relative gain in the region for which a still finer grid is tried
SMALL_SHARE = 0.5
MOST_CELLS_FOR_A_BOUND = 1 << 18


class SwitchingSolver(Solver):
    """Tables come near the largest safe set but need few states. Only Lyapunov functions can prove convergence."""

    def __init__(self, question: SwitchingDesign, session: Session, options: Options) -> None:
        super().__init__(question, session, options)
        self.question, self.random = question, np.random.default_rng(options.seed)
        self._best: SwitchingCertificate | None = None

    @property
    def certificate(self) -> SwitchingCertificate | None:
        return self._best

    def solve(self) -> str:
        question = self.question
        self.session.require(definedness(question.system))
        if question.safety:  # under a law, leaving the domain is always a failure
            require_starts(replace(question.safety, confined=True), self.session)
        if not question.converges:
            self._refine()
        if not self._best:
            self._choose()
        if question.converges and question.target is None and question.remain is None:
            self._tighten()
        if self._best:
            bounded = question.converges and self._best.bound
            return "No law was found under which motions converge to the equilibrium itself." if bounded else ""
        reasons = ["No switching law was found, which does not show that there is none."]
        if question.system.n > MAX_STATES:
            reasons.append(f"With more than {MAX_STATES} states, a law is sought only round the `equilibrium`.")
        if question.initial is not None:
            reasons.append("Without `initial`, the largest region that can be proved is returned.")
        return " ".join([*reasons, *([self.session.describe(self.session.resisted)] if self.session.resisted else [])])

    def _keep(self, law: Law | None) -> bool:
        if law and self.session.accepts(certificate := SwitchingCertificate(self.question, law)):
            self._best = certificate
            return True
        return False

    def _level_laws(self) -> Iterator[Sequence[LevelLaw]]:
        """Groups of laws to choose among. Those that may prove convergence come first."""
        self.session.say("designing a switching law")
        steepest = steepest_laws(self.question, self.random) if self.question.least_hold is ZERO else []
        yield [law for law in steepest if law.rests]
        designs = [Lookahead(self.question, hold, self.random) for hold in holds(self.question)]
        yield from ([law] for design in designs if (law := design.converging()))
        yield [law for law in steepest if not law.rests]
        yield from ([law] for design in designs if (law := design.bounding()))

    def _choose(self) -> None:
        """From the first group in which any is proved, the law with the least bound, and then the largest region."""
        for laws in self._level_laws():
            for trial in laws:
                if not (law := levelled(trial, self.session, self.random, BUDGETS[bool(self._best)])):
                    continue
                new, old = SwitchingCertificate(self.question, law), self._best
                if not old or (new.bound or 0, -new.share) < (old.bound or 0, -old.share):
                    self._keep(law)
                if self._best and not self._best.bound and self._best.share > 0.9:
                    return
            if self._best:
                return

    def _table(self, tables: Tables, side: int, box: Box | None = None) -> TableLaw | None:
        """The first table on that grid whose region is not empty, and holds `initial`."""
        for hold in tables.holds(side):
            self.session.say(f"solving the game on {side**self.question.system.n:,} cells")
            law = tables.law(side, hold, box)
            usable = law.ranks.any() and not law.uncovered()
            self.session.record("the law", law, "solved" if usable else "no region")
            if usable:
                return law
        return None

    def _sides(self, tables: Tables) -> list[int]:
        return [] if self.session.engine.external else tables.sides()

    def _refine(self) -> None:
        """Finer and finer grids, while the region still grows."""
        tables, share = Tables(self.question), 0.0
        for side in self._sides(tables):
            if law := self._table(tables, side):
                before, share = share, max(share, float((law.ranks > 0).mean()))
                if share > before:
                    self._keep(law)
                if share > 1 - WORTHWHILE / 2 or share < before * (1 + WORTHWHILE):
                    return

    def _tighten(self) -> None:
        """Where motions are not proved to converge: tables that lead to smaller boxes, from no smaller a region."""
        if self._best and not self._best.bound:
            return
        tables, system = Tables(self.question), self.question.system
        box = np.array(self._best.design.ultimate) if self._best else system.domain.box
        share = self._best.share if self._best else 0.0
        box = box / 0.6 if 0 < share < SMALL_SHARE else box  # the same box is then tried first, for a larger region
        for side in self._sides(tables):
            while side**system.n <= MOST_CELLS_FOR_A_BOUND:
                law = self._table(tables, side, tuple(map(tuple, (0.6 * box).tolist())))  # type: ignore[arg-type]
                if not law or (law.ranks > 0).mean() < 0.9 * share or not self._keep(law):
                    break
                box, share = 0.6 * box, max(share, float((law.ranks > 0).mean()))
