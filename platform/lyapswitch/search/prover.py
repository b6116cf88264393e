"""Deciding lists of obligations."""

from __future__ import annotations

import time
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from lyapswitch.obligations.obligation import Obligation
from lyapswitch.obligations.queries import Query, Translator
from lyapswitch.obligations.ties import exact_violation
from lyapswitch.search.dispatch import Dispatcher, OutOfTimeError
from lyapswitch.search.native import confirm
from lyapswitch.search.work import Finding, Search
from lyapswitch.systems.problem import Problem

FIRST_LOOK = 3000  # boxes given to every obligation before any gets more
LEMMA_BUDGET = 2_000_000
REMEMBERED = 2000  # searches, beside those that the switches need
MOST_RAYS = 16
UNLIMITED = 1 << 62


class Status(Enum):
    VIOLATED = auto()  # at each of the outcome's points, surely
    UNDECIDED = auto()  # the outcome's points, if any, are where it resisted


class Outcome(NamedTuple):
    """`points` are full rows, as `lyapswitch.systems.parts` describes."""

    obligation: Obligation
    status: Status
    points: np.ndarray


class Prover:
    """`boxes` counts all that it has looked at, and `seconds` the time that took."""

    def __init__(self, problem: Problem, dispatcher: Dispatcher) -> None:
        self.problem, self.dispatcher = problem, dispatcher
        self.translator = Translator(problem, self.check_time)
        self.boxes, self.seconds = 0, 0.0
        self._searches: dict[object, Search] = {}
        self._proved: set[Obligation] = set()
        self.working_on: Obligation | None = None

    def failures(self, obligations: Iterable[Obligation], budget: int = UNLIMITED) -> list[Outcome]:
        """The obligations that fail; an empty list means that every one is proved.

        Once one is violated, the others get only a short look and are not reported unless they fail too. An obligation
        that takes more than `budget` boxes is undecided. Raises OutOfTimeError at the dispatcher's deadline.
        """
        start = time.perf_counter()
        try:
            searches = {
                item: self._search(self.translator.direct(item)) for item in obligations if item not in self._proved
            }
            for self.working_on, search in searches.items():
                self._advance(search, FIRST_LOOK)
            unproved = {item: search for item, search in searches.items() if not search.proved}
            self._proved |= searches.keys() - unproved.keys()
            for self.working_on, search in list(unproved.items()):
                if any(finding.sure for other in unproved.values() for finding in other.findings):
                    unproved = {item: other for item, other in unproved.items() if other.findings}
                    break
                if self._by_lemma(self.working_on, search) or self._advance(search, budget):
                    del unproved[self.working_on]
                    self._proved.add(self.working_on)
            self.working_on = None
            return [self._outcome(item, search) for item, search in unproved.items()]
        finally:
            self.seconds += time.perf_counter() - start

    def check_time(self) -> float:
        """The seconds left; raises OutOfTimeError if there are none."""
        if (left := self.dispatcher.deadline - time.monotonic()) <= 0:
            raise OutOfTimeError
        return left

    def _search(self, query: Query) -> Search:
        if len(self._searches) > REMEMBERED + 8 * len(self.problem.switches):
            self._searches.clear()
            self._proved.clear()
            self.translator = Translator(self.problem, self.check_time)
        return self._searches.setdefault(query.key, Search(query))

    def _advance(self, search: Search, budget: int) -> bool:
        before = search.seen
        try:
            if search.open and before < budget:
                self.dispatcher.advance(search, budget - before)
        finally:
            self.boxes += search.seen - before
        return search.proved

    def _by_lemma(self, obligation: Obligation, direct: Search) -> bool:
        for lemma in self.translator.lemmas(obligation):
            for search in map(self._search, lemma):
                if not self._advance(search, UNLIMITED if search.query.polar else LEMMA_BUDGET):
                    break
            else:
                return True
            if search.query.polar and not direct.query.polar and direct.open:
                direct.findings = self._along_rays(obligation, search, direct.query)
        return False

    def _along_rays(self, obligation: Obligation, sphere: Search, direct: Query) -> list[Finding]:
        """Where a homogeneous obligation fails on the sphere it fails along the ray, which a search is slow to find."""
        found = []
        whole = set(sphere.query.variables) >= set(range(self.problem.n))  # or else a finding names no ray
        for values, sure in sphere.findings[: MOST_RAYS * whole]:
            point = self.translator.midway(obligation.place, self.translator.point(sphere.query, values))
            finding = confirm(direct, point[direct.variables])
            found += [finding] * (finding.sure or not sure)
        return found

    def _outcome(self, obligation: Obligation, search: Search) -> Outcome:
        sure = [finding for finding in search.findings if finding.sure]
        points = [self.translator.point(search.query, finding.values) for finding in sure or search.findings]
        for near in [] if sure else points[:3]:
            if (tie := exact_violation(self.problem, obligation, near)) is not None:
                return Outcome(obligation, Status.VIOLATED, tie[None])
        status = Status.VIOLATED if sure else Status.UNDECIDED
        return Outcome(obligation, status, np.array(points).reshape(len(points), self.problem.width))
