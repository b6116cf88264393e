"""Deciding lists of obligations."""

import time
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from lyapswitch.core.model.system import System
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.coverage import Finding, Query, Search
from lyapswitch.core.proof.lemmas import Translator
from lyapswitch.core.proof.native import confirm
from lyapswitch.core.proof.searcher import Searcher

FIRST_LOOK = 3000  # boxes given to every obligation before any gets more
OPAQUE_LOOKS = 60_000  # the most that those which no lemma helps get together, before their axes are turned
FEW_STATES = 3
LEMMA_BUDGET = 2_000_000
RIVAL_BUDGET = 50_000  # for a lemma that reads every state, if the obligation has axes of its own
REMEMBERED = 2000  # searches, beside those that the switches need
MOST_RAYS = 16
UNLIMITED = 1 << 62


class Status(Enum):
    VIOLATED = auto()  # at each of the outcome's points, surely
    UNDECIDED = auto()  # the outcome's points, if any, are where it resisted


class Outcome(NamedTuple):
    """`points` are full rows, as `System` describes."""

    obligation: Obligation
    status: Status
    points: np.ndarray
    unfinished: np.ndarray | None = None  # the middle of the box at which a search ran out of its budget


def _plainly_holds(obligation: Obligation, n: int) -> bool:
    """A negative number needs no search. An inequality that is not strict may also follow from exact algebra."""
    if (value := obligation.quantity.rational) is not None and value < 0:
        return True
    if obligation.strict:
        return False
    from lyapswitch.core.proof.algebra import follows_exactly

    return follows_exactly(obligation, n)


class Prover:
    """`boxes` counts all that it has looked at, and `seconds` the time that took."""

    def __init__(self, system: System, searcher: Searcher) -> None:
        self.system, self.searcher = system, searcher
        self.translator = Translator(system)
        self.boxes, self.seconds = 0, 0.0
        self._searches: dict[object, Search] = {}
        self._proved: set[Obligation] = set()
        self.working_on: Obligation | None = None

    def failures(
        self, obligations: Iterable[Obligation], budget: int = UNLIMITED, every: bool = False
    ) -> list[Outcome]:
        """The obligations that fail; an empty list means that every one is proved.

        Unless `every` failure is wanted, once one is violated the others get only a short look. An obligation
        that takes more than `budget` boxes is undecided. Raises OutOfTimeError at the time limit.
        """
        start = time.perf_counter()
        try:
            pending = [
                item for item in obligations if item not in self._proved and not _plainly_holds(item, self.system.n)
            ]
            searches = {item: self._search(self.translator.direct(item)) for item in pending}
            for self.working_on, search in searches.items():
                look = min(FIRST_LOOK, OPAQUE_LOOKS // len(searches)) if self.working_on.opaque else FIRST_LOOK
                self._advance(search, 1 if every else look)
            unproved = {item: search for item, search in searches.items() if not search.proved}
            self._proved |= searches.keys() - unproved.keys()
            for self.working_on in list(unproved):
                if not every and any(finding.sure for other in unproved.values() for finding in other.findings):
                    unproved = {item: other for item, other in unproved.items() if other.findings}
                    break
                if self._by_any_means(self.working_on, unproved, budget):
                    del unproved[self.working_on]
                    self._proved.add(self.working_on)
            self.working_on = None
            return [self._outcome(item, search) for item, search in unproved.items()]
        finally:
            self.seconds += time.perf_counter() - start

    def _search(self, query: Query) -> Search:
        if len(self._searches) > REMEMBERED + 8 * len(self.system.switches):
            self._searches.clear()
            self._proved.clear()
            self.translator = Translator(self.system)
        if query.key not in self._searches:
            self._searches[query.key] = Search(query)
        return self._searches[query.key]

    def _advance(self, search: Search, budget: int) -> bool:
        before = search.seen
        try:
            if search.open and before < budget:
                self.searcher.advance(search, budget - before)
        finally:
            self.boxes += search.seen - before
        return search.proved

    def _by_any_means(self, obligation: Obligation, searches: dict[Obligation, Search], budget: int) -> bool:
        """In few states any way may be the quick one, so each gets a short turn before the first gets a long one."""
        turns = [RIVAL_BUDGET, budget] if self.system.n <= FEW_STATES and budget > RIVAL_BUDGET else [budget]
        direct = searches[obligation]
        for turn in turns:
            if self._by_lemma(obligation, direct, turn) or self._by_boxes(obligation, searches, turn):
                return True
            if any(finding.sure for finding in searches[obligation].findings):
                break
        return False

    def _by_boxes(self, obligation: Obligation, searches: dict[Obligation, Search], budget: int) -> bool:
        if searches[obligation].open and (turned := self.translator.turned(obligation)):
            searches[obligation] = self._search(turned)
        return self._advance(searches[obligation], budget)

    def _by_lemma(self, obligation: Obligation, direct: Search, budget: int) -> bool:
        for lemma in self.translator.lemmas(obligation):
            for search in map(self._search, lemma):
                rival = len(search.query.variables) >= self.system.n and self.translator.turned(obligation)
                most = UNLIMITED if search.query.polar else RIVAL_BUDGET if rival else LEMMA_BUDGET
                if not self._advance(search, min(most, max(budget, RIVAL_BUDGET))):
                    break
            else:
                return True
            if search.query.polar and not direct.query.polar and direct.open:
                direct.findings = self._along_rays(obligation, search, direct.query)
        return False

    def _along_rays(self, obligation: Obligation, sphere: Search, direct: Query) -> list[Finding]:
        """Where a homogeneous obligation fails on the sphere it fails along the ray, which a search is slow to find."""
        found = []
        whole = set(sphere.query.variables) >= set(range(self.system.n))  # or else a finding names no ray
        for values, sure in sphere.findings[:MOST_RAYS] if whole else ():
            point = self.translator.midway(obligation.where, self.translator.point(sphere.query, values))
            finding = confirm(direct, point[direct.variables])
            if finding.sure or not sure:
                found.append(finding)
        return found

    def _outcome(self, obligation: Obligation, search: Search) -> Outcome:
        from lyapswitch.core.proof.exact_counterexample import exact_violation

        sure = [finding for finding in search.findings if finding.sure]
        values = np.array([finding.values for finding in sure or search.findings])
        rows = self.translator.point(search.query, values) if len(values) else np.zeros((0, self.system.width))
        for near in [] if sure else rows[:3]:
            if (tie := exact_violation(self.system, obligation, near)) is not None:
                return Outcome(obligation, Status.VIOLATED, tie[None])
        status = Status.VIOLATED if sure else Status.UNDECIDED
        if len(rows) or not len(search.pending):
            return Outcome(obligation, status, rows)
        middle = search.pending[-1, : 2 * len(search.query.variables)].reshape(2, -1).mean(axis=0)
        return Outcome(obligation, status, rows, self.translator.point(search.query, middle))
