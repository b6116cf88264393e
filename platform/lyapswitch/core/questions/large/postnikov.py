"""Stability by the greatest of several Lur'e-Postnikov functions. The theorem is in docs/large-systems.md."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np

from lyapswitch.core.arithmetic.matrices import Enclosure, padded
from lyapswitch.core.deadline import check_time
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Vector, affine, combine, dot, greatest, number
from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.polynomial import Quadratic
from lyapswitch.core.functions.storage import stored_array
from lyapswitch.core.model.lure import Lure, lure_form
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.family import Family, stored_dwell, stored_number
from lyapswitch.core.proof.parts import Local, computed
from lyapswitch.core.questions.large.integrals import Integrals, Integrand, integrands
from lyapswitch.core.questions.large.sectors import Sectors
from lyapswitch.core.questions.large.structured import StructuredProof, as_lists, room
from lyapswitch.core.questions.stability import Stability

exact = Enclosure.exact


class JointForm(NamedTuple):
    """The modes' fields, one under another, as one Lur'e form; the rows of each; and the terms that have integrals."""

    lure: Lure
    modes: dict[str, Lure]
    terms: list[Integrand]

    @property
    def ports(self) -> list[int]:
        return [term.port for term in self.terms]

    @property
    def channels(self) -> list[int]:
        return [term.channel for term in self.terms]


@functools.lru_cache(maxsize=1)
def joint_form(system: System) -> JointForm:
    """Raises InputError for a system that the theorem does not cover."""
    if system.discrete or any(switch.reset for switch in system.switches):
        raise InputError("Lur'e-Postnikov functions need continuous time, and no resets")
    n, lure = system.n, lure_form(system, tuple(part for mode in system.modes.values() for part in mode.field))
    if not lure.channels:
        raise InputError("Lur'e-Postnikov functions need a nonlinear term")
    modes = {name: lure.rows(slice(k * n, (k + 1) * n)) for k, name in enumerate(system.modes)}
    return JointForm(lure, modes, integrands(lure))


def wall_rows(system: System) -> list[Enclosure]:
    """The R of each wall |R·y| ≤ limit: first those of the domain, and then one for each port."""
    identity, C = exact(np.eye(system.n)), joint_form(system).lure.C
    own = [identity[[i]] for i in range(system.n)] if system.domain.radius is None else [identity]
    return own + [C[[j]] for j in range(len(C))]


@dataclass(eq=False)
class Greatest(Function):
    """The greatest of a proof's functions, and of the forms that equal its level on each wall."""

    proof: PostnikovProof

    def _build(self, inputs: Vector) -> Expr:
        return greatest([*self.proof.pieces(inputs[:-1]), *self.proof.walls(inputs[:-1])])

    def __str__(self) -> str:
        count, kind = len(self.proof.matrices), "Lur'e-Postnikov function" if self.proof.weights.size else "quadratic"
        return f"maximum of {count} {kind}s" if count > 1 else kind


@dataclass(frozen=True, eq=False)
class PostnikovProof(StructuredProof):
    """V_k = yᵀP_k y + Σ λ_kj Ψ_j, with P in `matrices` and λ in `weights`. Every mode has the greatest of them.

    For each mode and k, `multipliers` has a τ for each channel, and `couplings` a γ for each function. For each wall,
    `supports` has a μ for each function. The multipliers of `sectors` are not used.
    """

    method = "intersection"
    matrices: np.ndarray
    weights: np.ndarray
    sectors: Sectors
    integrals: Integrals
    multipliers: np.ndarray
    couplings: np.ndarray
    supports: np.ndarray

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.multipliers.min(), self.couplings.min(), self.supports.min()) < 0:
            raise InputError("'multipliers', 'couplings' and 'supports' cannot be negative")
        if not np.array_equal(self.matrices, self.matrices.mT):
            raise InputError("'matrices' must be symmetric")
        if self.sectors.reaches.min() <= 0:
            raise InputError("'reaches' must be positive")

    def obligations(self) -> list[Obligation]:
        with np.errstate(all="ignore"):
            facts = [computed(name, mode, form.positive()) for name, mode, form in self.inequalities()]
        return [*facts, *self.bounds(), *super().obligations()]

    def bounds(self) -> list[Local]:
        """What the verifier proves of each nonlinear term."""
        lure, _, terms = joint_form(self.system)
        sectors = self.sectors.obligations(self.system, lure, "")
        return sectors + self.integrals.obligations(terms, self.sectors.reaches)

    def inequalities(self) -> Iterator[tuple[str, str, Enclosure]]:
        """Each condition's name and mode, with a form that must be positive definite."""
        limits, own = self.limits, len(room(self.system.domain))
        for index, (rows, support) in enumerate(zip(wall_rows(self.system), self.supports, strict=True)):
            total = exact(support[None]) @ exact(np.ones((len(support), 1)))
            wall = ((rows.T @ rows).reshape(-1, 1) @ total).reshape(self.system.n, -1) * self.level
            yield "edge" if index < own else "reach", "", self.floor(support) * limits[index] * limits[index] - wall
        for index, (name, lure) in enumerate(joint_form(self.system).modes.items()):
            for k in range(len(self.matrices)):
                yield "decrease", name, -self._rise(lure, k, self.multipliers[index, k], self.couplings[index, k])

    @property
    def limits(self) -> np.ndarray:
        """One for each of `wall_rows`."""
        return np.concatenate([room(self.system.domain), self.sectors.reaches])

    @functools.cached_property
    def _table(self) -> Enclosure:
        """A row for each function: its P, and then its λ."""
        return exact(np.hstack([self.matrices.reshape(len(self.matrices), -1), self.weights]))

    def _mixed(self, shares: np.ndarray, table: Enclosure) -> tuple[Enclosure, Enclosure]:
        """The P and the λ of that combination of the table's rows."""
        check_time()
        n, row = self.system.n, (exact(shares[None]) @ table)[0]
        return row[: n * n].reshape(n, n), row[n * n :]

    @functools.cached_property
    def _offsets(self) -> Enclosure:
        """The d of each integrand, with v = d·z + w."""
        return exact(self.sectors.slopes[joint_form(self.system).ports]) - exact(self.integrals.tangents)

    def floor(self, shares: np.ndarray) -> Enclosure:
        """A form in y that is at most Σ share_k V_k, within the reaches."""
        joint, (_, ratios, errors) = joint_form(self.system), self.integrals
        P, weights = self._mixed(shares, self._table)
        C, doubt = joint.lure.C[joint.ports], exact(self.sectors.spreads[joint.ports]) * ratios + exact(errors)
        integrals = (weights * ratios).diagonal() @ self._offsets.diagonal() - (doubt * weights.size).diagonal()
        return P + C.T @ integrals @ C

    def _rise(self, lure: Lure, k: int, multipliers: np.ndarray, couplings: np.ndarray) -> Enclosure:
        """A form in (y, w) that is at least dV_k/dt + Σ γ_l (V_k − V_l), within the reaches."""
        joint, count = joint_form(self.system), len(multipliers)
        sectors = self.sectors._replace(multipliers=multipliers)
        P, weights = self._mixed(couplings, self._table[[k]] - self._table)
        C, own = lure.C[joint.ports], exact(np.eye(count)[joint.channels])
        z = Enclosure.block([[C, exact(np.zeros((len(C), count)))]])
        v = Enclosure.block([[self._offsets.diagonal() @ C, own]])
        speeds = C @ Enclosure.block([[sectors.nominal(lure), lure.B]])
        partners = speeds * self.weights[k][:, None] + (weights * self.integrals.ratios).diagonal() @ z
        doubt = C.T @ (exact(self.integrals.errors) * weights.size).diagonal() @ C
        change = sectors.change(lure, exact(self.matrices[k]), discrete=False)
        return change + v.T @ partners + padded(P + doubt, len(change))

    def residuals(self, y: Vector) -> list[list[Expr]]:
        """The v and the Ψ of each integrand."""
        lure, _, terms = joint_form(self.system)
        z = lure.arguments(y)
        return [term.less(tangent, z[term.port]) for term, tangent in zip(terms, self.integrals.tangents, strict=True)]

    def pieces(self, y: Vector) -> list[Expr]:
        """Each V_k."""
        integrals = [whole for _, whole in self.residuals(y)]
        return [
            Quadratic(P).value((*y, ONE)) + combine(zip(map(Fraction, weights), integrals, strict=True))
            for P, weights in zip(self.matrices, self.weights, strict=True)
        ]

    def walls(self, y: Vector) -> list[Expr]:
        """For each wall, the form that equals the level there."""
        squares = [part * part for part in y] if self.system.domain.radius is None else [dot(y, y)]
        squares += [z * z for z in joint_form(self.system).lure.arguments(y)]
        return [s * (Fraction(self.level) / Fraction(h) ** 2) for s, h in zip(squares, self.limits, strict=True)]

    @functools.cached_property
    def family(self) -> Family:
        return Family(FunctionAssignment.shared(self.system, self.wait), [Greatest(self)])

    def exported(self) -> list[Obligation]:
        """What the inequalities imply: within the walls, the greatest function is above each wall's, and falls."""
        y, (lure, _, terms) = self.system.y, joint_form(self.system)
        pieces, walls, own = self.pieces(y), self.walls(y), len(room(self.system.domain))
        within = tuple(Atom(wall - number(self.level)) for wall in walls)
        found = []
        for index, wall in enumerate(walls):
            below = ClosedSet((*within, *(Atom(V - wall) for V in pieces[1:])), inner=ZERO)
            found.append(Obligation("edge" if index < own else "reach", "", wall - pieces[0], below))
        for name, mode in self.system.modes.items():
            speeds = lure.arguments(mode.field)
            powers = [v * speeds[term.port] for term, (v, _) in zip(terms, self.residuals(y), strict=True)]
            for V, P, weights in zip(pieces, self.matrices, self.weights, strict=True):
                rate = 2 * dot(mode.field, [affine(row, y) for row in P])
                rate += combine(zip(map(Fraction, weights), powers, strict=True))
                top = ClosedSet((*within, *(Atom(other - V) for other in pieces if other is not V)), inner=ZERO)
                found.append(Obligation("decrease", name, rate, top))
        return [*found, *super().obligations()]

    def encode(self) -> dict[str, Any]:
        sectors, integrals = as_lists(self.sectors._asdict()), as_lists(self.integrals._asdict())
        del sectors["multipliers"]
        keys = "matrices", "weights", "multipliers", "couplings", "supports"
        arrays = as_lists({key: getattr(self, key) for key in keys})
        return super().encode() | {"sectors": sectors, "integrals": integrals} | arrays

    @classmethod
    def decode(cls, question: Stability, data: dict[str, Any]) -> Self:
        system, (lure, modes, terms) = question.system, joint_form(question.system)

        def array(key: str, *shape: int | None) -> np.ndarray:
            return stored_array(data.get(key), key, *shape)

        if not isinstance(sectors := data.get("sectors"), dict):
            raise InputError("'sectors' must be a mapping")
        matrices, channels = array("matrices", None, system.n, system.n), len(lure.channels)
        count = len(matrices)
        return cls(
            question,
            stored_dwell(system, data),
            stored_number(data, "level"),
            matrices,
            array("weights", count, len(terms)) if terms else np.zeros((count, 0)),
            Sectors.decode(lure, sectors | {"multipliers": [1.0] * channels}),
            Integrals.decode(len(terms), data.get("integrals")),
            array("multipliers", len(modes), count, channels),
            array("couplings", len(modes), count, count),
            array("supports", len(wall_rows(system)), count),
        )
