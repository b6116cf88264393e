"""A certificate: the numbers of a proof, and the obligations that make them one."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lyapswitch.arithmetic.tape import Tape, approximate, bounds
from lyapswitch.candidates.functions import Function
from lyapswitch.errors import InputError
from lyapswitch.expressions.graph import ONE, ZERO, Expr, number
from lyapswitch.obligations import system
from lyapswitch.obligations.clauses import Layout, Location
from lyapswitch.obligations.continuation import continuation
from lyapswitch.obligations.obligation import Obligation, oblige
from lyapswitch.obligations.places import Place
from lyapswitch.rounding import upward
from lyapswitch.systems.problem import Problem, satisfied

if TYPE_CHECKING:
    from lyapswitch.certify.result import Result

SHARE_SAMPLES = 50_000


class Family(NamedTuple):
    """Functions, and which of them serves each mode."""

    layout: Layout
    functions: Sequence[Function]

    def decay(self, inner: Expr, outer: Expr | None = None, under: Expr | None = None) -> list[Obligation]:
        return [oblige(clause, self.functions, under=under) for clause in self.layout.decay(inner, outer)]

    def __str__(self) -> str:
        shared = "shared " * (len(self.functions) == 1 < len(self.layout.problem.modes))
        return f"{len(self.functions)} × " * (len(self.functions) > 1) + f"{shared}{self.functions[0]}"


@dataclass(frozen=True, eq=False)
class Certificate:
    """Trajectories that start in the domain with V ≤ `level` stay there, and end up with V ≤ `inner_level`.

    That inner set, and the hole (a ball of radius `hole`), lie within `radius` of the equilibrium. If there is a
    `local` family, it decays throughout that ball, so trajectories converge. Only a verifier shows that all this holds.
    """

    family: Family
    hole: float
    level: float
    inner_level: float
    radius: float
    local: Family | None = None

    def __post_init__(self) -> None:
        layout, local = self.family.layout, self.local and self.local.layout
        if local and not (local.problem.same(layout.problem) and local.dwell is layout.dwell):
            raise InputError("the local certificate belongs to another problem, or to another dwell time")

    @property
    def problem(self) -> Problem:
        return self.family.layout.problem

    @property
    def bound(self) -> float:
        """Trajectories end up within this distance of the equilibrium; 0 means that they converge to it."""
        return 0.0 if self.local else self.radius

    @property
    def dwell(self) -> float | None:
        """The least time between switches that the proof assumes; None if the problem sets none."""
        return approximate(self.family.layout.dwell) if "dwell" in self.problem.source else None

    @property
    def least_dwell(self) -> str:
        """The dwell time as a decimal, rounded up."""
        dwell = self.family.layout.dwell
        return upward(bounds(dwell)[1] if dwell.rational is None else dwell.rational, 6)

    def obligations(self) -> list[Obligation]:
        """All that the certificate's claim rests on."""
        problem, (layout, functions) = self.problem, self.family
        hole, level, inner, radius = map(number, (self.hole, self.level, self.inner_level, self.radius))
        # The first three are comparisons of saved numbers, stated as obligations so that every verifier sees them.
        gaps = [-hole, inner - level, ZERO - ONE if self.hole <= min(self.radius, bounds(problem.exclude)[1]) else ONE]
        return [
            *(Obligation("order of the radii and levels", "", gap, Place()) for gap in gaps),
            *system.definedness(problem),
            *continuation(problem, layout.dwell),
            *self.family.decay(hole, under=level if problem.goal == "region" else None),
            *(oblige(clause, functions, level) for clause in layout.barriers()),
            *(oblige(clause, functions, inner) for clause in layout.reach(hole) + layout.beyond(radius)),
            *(system.rest(problem, radius) + self.local.decay(ZERO, radius) if self.local else []),
        ]

    def emptiness(self) -> list[Obligation]:
        """Obligations that all hold only if the region is empty, so that one of them must fail."""
        layout, functions = self.family
        return [oblige(clause, functions, number(self.level)) for clause in layout.starts()]

    def check(self, **settings: Any) -> Result:
        """Prove the certificate again from scratch. Takes `timeout`, `verifier`, `workers` and `address`."""
        from lyapswitch.certify.checking import check

        return check(self, **settings)

    def _function(self, mode: str) -> Function:
        return self.family.functions[self.family.layout.assignment[Location(self.problem.mode(mode).name)]]

    def _enclose(self, function: Function, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, errors = Tape([function.value((*self.problem.y, ONE))]).enclose(y)
        return values[:, 0], errors[:, 0]

    def _under_level(self, function: Function, y: np.ndarray) -> np.ndarray:
        values, errors = self._enclose(function, y)
        return (values + errors <= self.level) & self.problem.domain.contains(y)

    def value(self, mode: str, x: Any) -> np.ndarray:
        """V at the rows of an (N, n) array, once any dwell time has passed."""
        return self._enclose(self._function(mode), self.problem.deviations(x))[0]

    def contains(self, mode: str, x: Any) -> np.ndarray:
        """Which rows, started in that mode, lie in the region. A switch at time zero is allowed for."""
        y = self.problem.deviations(x)
        return self._under_level(self._function(mode), y) & satisfied(self.problem.mode(mode).where, y)

    @cached_property
    def shares(self) -> dict[str, float]:
        """For each mode, the region's share of the part of the domain where it may be active, from uniform samples."""
        y, modes = self.problem.domain.sample(SHARE_SAMPLES, np.random.default_rng(0)), self.problem.modes
        under = {function: self._under_level(function, y) for function in set(map(self._function, modes))}
        inside = {name: under[self._function(name)][satisfied(mode.where, y)] for name, mode in modes.items()}
        return {name: float(flags.mean()) for name, flags in inside.items() if len(flags)}

    @property
    def share(self) -> float:
        """The least of `shares`."""
        return min(self.shares.values(), default=0.0)

    def to_json(self) -> str:
        from lyapswitch.certify.certificate_file import encode

        return json.dumps(encode(self), indent=1, allow_nan=False) + "\n"

    def save(self, path: str | Path) -> None:
        """Write the certificate, whole or not at all, to a file or a URI."""
        from lyapswitch.results.files import write_text

        write_text(path, self.to_json())

    @staticmethod
    def load(path: str | Path) -> Certificate:
        """Read a certificate. This proves nothing: call `check` on one that you did not make."""
        from lyapswitch.certify.certificate_file import read

        try:
            return read(path)
        except InputError as error:
            raise InputError(str(error) if str(error).startswith(str(path)) else f"{path}: {error}") from None
