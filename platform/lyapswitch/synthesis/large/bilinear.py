"""The inequalities of a `PostnikovProof` in floating point, with their gradients. Nothing trusts them.

The coordinates are those in which a given ellipsoid is the unit ball. A channel's signal is v, about its tangent, so
that the fields do not depend on the reaches. All unknowns are scaled to be about 1.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import interpolate

from lyapswitch.core.model.system import System
from lyapswitch.core.questions.large.integrals import Integrals
from lyapswitch.core.questions.large.postnikov import joint_form, wall_rows
from lyapswitch.core.questions.large.sectors import Sectors
from lyapswitch.core.questions.large.structured import room
from lyapswitch.synthesis.large.slopes import estimate, estimate_integrals

STRETCHES = np.linspace(-0.5, 1.6, 15)  # logarithms of a channel's reach over the ellipsoid's
PADDING = 1.02
SMOOTHING = 0.02  # of |λ| at zero


class Unknowns(NamedTuple):
    """As in `PostnikovProof`. `stretches` has one of STRETCHES' range for each channel."""

    matrices: np.ndarray
    weights: np.ndarray
    multipliers: np.ndarray
    couplings: np.ndarray
    supports: np.ndarray
    stretches: np.ndarray

    def flat(self) -> np.ndarray:
        return np.concatenate([part.ravel() for part in self])

    def filled(self, *values: np.ndarray | float) -> np.ndarray:
        """Flat, with those values broadcast over the parts."""
        return Unknowns(*(np.broadcast_to(value, own.shape) for value, own in zip(values, self, strict=True))).flat()

    def like(self, flat: np.ndarray) -> Unknowns:
        parts = np.split(flat, np.cumsum([part.size for part in self[:-1]]))
        return Unknowns(*(part.reshape(own.shape) for part, own in zip(parts, self, strict=True)))


type Adjoint = Callable[[np.ndarray, np.ndarray], Unknowns]


def symmetric(matrices: np.ndarray) -> np.ndarray:
    return (matrices + matrices.mT) / 2


def _spanned(left: np.ndarray, weights: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Σ weight · leftᵀ·right over the rows."""
    return (left.mT * weights[..., None, :]) @ right


def _paired(left: np.ndarray, forms: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left · form · rightᵀ for each row: the adjoint of `_spanned`."""
    return ((left @ forms) * right).sum(axis=-1)


class Bilinear:
    """About the ellipsoid yᵀPy ≤ 1, along whose function every mode's linearisation must decay."""

    def __init__(self, system: System, P: np.ndarray) -> None:
        self.system, self.joint, n = system, joint_form(system), system.n
        lure, self.ports, self.channels = self.joint.lure, self.joint.ports, self.joint.channels
        self.basis = np.linalg.inv(np.linalg.cholesky(P)).T
        self.C, self.owners, m = lure.C.middle @ self.basis, lure.owners, len(lure.channels)
        self.owner, self.reaches = self.owners.argmax(axis=0), np.linalg.norm(self.C, axis=1)
        self.tangents = estimate(system, lure, 1e-5 * self.reaches, PADDING).slopes
        self._tabulate()
        A, B = (np.linalg.solve(self.basis, part.middle.reshape(-1, n, part.middle.shape[1])) for part in lure[:2])
        A = A @ self.basis + B @ (self.owners * self.tangents) @ self.C
        self.fields = np.concatenate([A, B], axis=2)[:, None]
        self.z, self.v = np.pad(self.C, ((0, 0), (0, m))), np.eye(m, n + m, n)
        self.walls = np.array([(R := rows.middle @ self.basis).T @ R for rows in wall_rows(system)])
        self.walls /= np.square(np.concatenate([room(system.domain), self.reaches]))[:, None, None]
        self._choose_units(A, B)

    def bounds(self, stretches: np.ndarray, padding: float = PADDING) -> tuple[Sectors, Integrals]:
        """Estimates of what the nonlinear terms keep to."""
        reaches = self.reaches * np.exp(stretches[self.owner])
        integrals = estimate_integrals(self.joint.terms, self.tangents[self.ports], reaches, padding)
        return estimate(self.system, self.joint.lure, reaches, padding), integrals

    def _tabulate(self) -> None:
        """For each port, its offset from the tangent, spread, ratio and error, as smooth functions of the stretch."""
        table = np.zeros((len(STRETCHES), 4, len(self.C)))
        for row, stretch in zip(table, STRETCHES, strict=True):
            sectors, integrals = self.bounds(np.full(len(self.owners), stretch))
            row[:2], row[2:, self.ports] = (sectors.slopes - self.tangents, sectors.spreads), integrals[1:]
        undefined_ports = ~np.isfinite(table).all(axis=1) @ self.owners.T  # counted by stretch and channel
        defined = np.logical_and.accumulate(undefined_ports == 0)
        self.furthest = STRETCHES[np.maximum(defined.sum(axis=0) - 1, 0)]
        table = np.nan_to_num(table, posinf=0.0, neginf=0.0)
        self._pieces = interpolate.PchipInterpolator(STRETCHES, table).c
        self._typical = np.maximum(table[STRETCHES < 0.4, 1].max(axis=0), 0.02 * np.abs(self.tangents))

    def _choose_units(self, A: np.ndarray, B: np.ndarray) -> None:
        """`frames` take each mode's decay along the ellipsoid's function to about 1, and balance the channels."""
        n, speed = self.system.n, -2 * np.linalg.eigvals(A).real.max()
        values, vectors = np.linalg.eigh(-A - A.mT)
        turns = vectors / np.sqrt((np.abs(values) + speed) / 2)[:, None]
        heard = np.sqrt(np.square(self._typical[:, None] * self.C @ turns).sum(axis=2) @ self.owners.T)
        felt = np.linalg.norm(turns.mT @ B, axis=1)
        sizes = np.sqrt(heard / np.maximum(felt, felt.max(axis=0) / 4))
        self.frames = np.zeros((len(A), 1, *[n + len(self.owners)] * 2))
        self.frames[:, 0, :n, :n], self.frames[:, 0, n:, n:] = turns, sizes[:, None] * np.eye(len(self.owners))
        weights = 0.5 / (self._typical * self.reaches**2)[self.ports]
        self.units = Unknowns(*map(np.asarray, (1.0, weights, 2 / sizes[:, None] ** 2, speed, 1.0, 0.1)))

    def _tabled(self, stretches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The table's entries, and their slopes."""
        at = stretches[self.owner]
        piece = (np.searchsorted(STRETCHES, at) - 1).clip(0, len(STRETCHES) - 2)
        (a, b, c, d), t = self._pieces[:, piece, :, np.arange(len(at))].transpose(1, 2, 0), at - STRETCHES[piece]
        return ((a * t + b) * t + c) * t + d, (3 * a * t + 2 * b) * t + c

    def walls_at(self, stretches: np.ndarray) -> np.ndarray:
        """The forms that are 1 on each wall."""
        domain = np.zeros(len(self.walls) - len(self.C))
        return self.walls * np.exp(-2 * np.concatenate([domain, stretches[self.owner]]))[:, None, None]

    def _size(self, weights: np.ndarray) -> np.ndarray:
        return np.hypot(weights, SMOOTHING * self.units.weights)

    def forms(self, x: Unknowns) -> tuple[np.ndarray, np.ndarray, Adjoint]:
        """The forms of `decrease` and of the walls, which must be negative definite.

        With them comes the function from a dual for each form to the gradient of the sum of their inner products.
        """
        n, count, ports, frames = self.system.n, len(x.matrices), self.ports, self.frames
        table, slopes = self._tabled(x.stretches)
        (offsets, spreads), (ratios, errors) = table[:2], table[2:, ports]
        P, z, v, C = x.matrices.reshape(count, -1), self.z[ports], self.v[self.channels], self.C[ports]
        w, speeds, taus = self.v - (self.owners * offsets) @ self.z, C @ self.fields, x.multipliers[..., self.owner]

        laplacians = x.couplings.sum(axis=2)[..., None] * np.eye(count) - x.couplings
        a = laplacians @ x.weights
        rises = _spanned(v, x.weights, speeds) + _spanned(v, a * ratios, z) + _spanned(z, self._size(a) * errors, z)
        rises += _spanned(self.z, taus * spreads**2, self.z) - _spanned(w, x.multipliers, w)
        rises[..., :n, :] += 2 * x.matrices @ self.fields
        rises[..., :n, :n] += (laplacians @ P).reshape(-1, count, n, n)

        shares = x.supports / x.supports.sum(axis=1, keepdims=True)
        b, middles, doubts = shares @ x.weights, ratios * offsets[ports], ratios * spreads[ports] + errors
        walls = self.walls_at(x.stretches)
        floors = (shares @ P).reshape(-1, n, n) + _spanned(C, b * middles - self._size(b) * doubts, C)

        def adjoint(duals: np.ndarray, wall_duals: np.ndarray) -> Unknowns:
            D, E = frames @ duals @ frames.mT, wall_duals.reshape(len(walls), -1)
            top = D[..., :n, :n].reshape(len(D), count, -1)
            zz, zv, cc = _paired(self.z, D, self.z), _paired(z, D, v), _paired(C, wall_duals, C)
            by_a = ratios * zv + a / self._size(a) * errors * zz[..., ports]
            by_b = (b / self._size(b) * doubts - middles) * cc
            by_laplacians, by_shares = top @ P.T + by_a @ x.weights.T, by_b @ x.weights.T - E @ P.T
            by_middles, by_doubts = -(b * cc).sum(axis=0), (self._size(b) * cc).sum(axis=0)
            by_table = np.zeros_like(table)
            by_table[0] = 2 * (taus * _paired(self.z, D, w[self.owner])).sum(axis=(0, 1))
            by_table[1] = 2 * (taus * zz).sum(axis=(0, 1)) * spreads
            by_table[:, ports] += [
                ratios * by_middles,
                ratios * by_doubts,
                (a * zv).sum(axis=(0, 1)) + offsets[ports] * by_middles + spreads[ports] * by_doubts,
                (self._size(a) * zz[..., ports]).sum(axis=(0, 1)) + by_doubts,
            ]
            by_matrices = ((laplacians.mT @ top).sum(axis=0) - shares.T @ E).reshape(count, n, n)
            by_ports = (by_table * slopes).sum(axis=0) - 2 * (walls * wall_duals).sum(axis=(1, 2))[-len(self.C) :]
            return Unknowns(
                by_matrices + 2 * symmetric((D[..., :n, :] @ self.fields.mT).sum(axis=0)),
                (_paired(v, D, speeds) + laplacians.mT @ by_a).sum(axis=0) + shares.T @ by_b,
                (zz * spreads**2) @ self.owners.T - _paired(w, D, w),
                np.einsum("mkk->mk", by_laplacians)[..., None] - by_laplacians,
                (by_shares - (by_shares * shares).sum(axis=1, keepdims=True)) / x.supports.sum(axis=1, keepdims=True),
                self.owners @ by_ports,
            )

        return symmetric(frames.mT @ rises @ frames), walls - floors, adjoint
