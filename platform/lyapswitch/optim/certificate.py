"""Quadratic Lyapunov functions for a cycle of uncertain affine models.

With x = z − ρᵢ, phase i's mode and a residual w send x to y = G (x, 1), measured from ρᵢ₊₁. There are two inequalities.

*In the worst case*, Vᵢ₊₁ ≤ (1 − μ) Vᵢ + μ for each vertex w. It holds for every z exactly when

    diag((1 − μ) Pᵢ, μ) − Gᵀ Pᵢ₊₁ G ⪰ 0.

*In expectation*, E Vᵢ₊₁ ≤ (1 − μ) Vᵢ + μ · risk. The mean of V then falls geometrically to `risk`, so by Markov's
inequality the chance of V > 1 does too, for any residuals that have mean zero and the fitted second moments. This is
the same matrix inequality with Gᵀ Pᵢ₊₁ G averaged over points w that have those moments, and G's last column divided by
√risk.

Below, `maps[i, j]` stacks the G whose Gᵀ P G are summed in phase i's inequality j, in coordinates scaled so that the
problem is well conditioned.
"""

import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cvxpy as cp
import numpy as np
import torch
from numpy.typing import NDArray

from lyapswitch.core.errors import InputError
from lyapswitch.optim.affine import AffineModel, Array, spectral_radius
from lyapswitch.optim.cycle import contraction

_MARGIN = 0.99
"""The solvers aim at a slightly stricter inequality, so that their rounding cannot break the true one."""
_SOLVER_LOCK = threading.Lock()


@dataclass(frozen=True, eq=False)
class Certificate:
    """Vᵢ(z) = (z − centres[i])ᵀ P[i] (z − centres[i]). It speaks of the fitted models, not of the network."""

    centres: Array
    P: Array
    mu: float
    method: str
    """Who found P: "sdp" or "cholesky"."""
    verified: bool
    """Whether the eigenvalues confirm the decrease inequality. P is positive definite either way."""
    floor: float
    """The longest half-axis of the sets Vᵢ ≤ 1, in standard deviations of the state."""
    risk: float | None = None
    """A bound on the long-run chance of V > 1, for an inequality in expectation. None for one in the worst case."""

    def value(self, z: Array, phase: int | NDArray[np.int_]) -> Array:
        """V of that phase at z, or of a phase for each row of z."""
        x = z - self.centres[phase]
        return (x[..., :, None] * self.P[phase] * x[..., None, :]).sum(axis=(-2, -1))


def vertex_maps(A: Array, offsets: Array) -> Array:
    """The matrices [A, offset], stacked, for offsets given a row each."""
    return np.concatenate([np.broadcast_to(A, (len(offsets), *A.shape)), offsets[..., None]], axis=-1)


def certify(
    models: Sequence[AffineModel],
    centres: Array,
    scale: Array,
    *,
    mu: float | None = None,
    diagonal: bool = False,
    risk: float | None = None,
) -> Certificate:
    """Find P for a cycle whose phase i runs `models[i]`: by SDP, or else by training Cholesky factors.

    `scale` is the state's standard deviation. By default μ takes half of the contraction that the models offer.
    The inequality is for the worst case or, given a `risk`, in expectation.
    """
    if mu is None:
        mu = float(np.clip(1 - contraction(models), 1e-6, 0.5))
    if not 0 < mu < 1:
        raise InputError(f"mu must lie between 0 and 1, not {mu}")
    misses = np.array([model.predict(centre) for model, centre in zip(models, centres, strict=True)])
    misses -= np.roll(centres, -1, axis=0)
    residuals = [model.uncertainty.vertices if risk is None else model.uncertainty.sigma_points for model in models]
    offsets = (misses[:, None] + residuals) / np.sqrt(risk or 1)
    unit = scale * np.abs(offsets / scale).max() / (mu if risk is None else np.sqrt(mu))
    maps = np.array(
        [vertex_maps(m.A * unit / unit[:, None], own / unit) for m, own in zip(models, offsets, strict=True)]
    )
    maps = maps[:, :, None] if risk is None else maps[:, None] / np.sqrt(maps.shape[1])

    method, P = "sdp", None
    if contraction(models) ** 2 < 1 - mu:  # otherwise the SDP is infeasible
        P = solve_sdp(maps, mu, diagonal)
    if P is None or not satisfies(P, maps, mu):
        method, P = "cholesky", train_cholesky(maps, mu, diagonal)
    floor = float(unit[0] / scale[0] / np.sqrt(np.linalg.eigvalsh(P).min()))
    return Certificate(centres, P / np.outer(unit, unit), mu, method, satisfies(P, maps, mu), floor, risk)


def _slack(P: torch.Tensor, maps: torch.Tensor, mu: float) -> torch.Tensor:
    """The least eigenvalue of each inequality, relative to its left side: 1 − max Vᵢ₊₁ / ((1 − μ)Vᵢ + μ)."""
    allowed = torch.stack([torch.block_diag((1 - mu) * block, block.new_tensor([[mu]])) for block in P])
    whitened = torch.linalg.solve_triangular(torch.linalg.cholesky(allowed)[:, None, None], maps.mT, upper=False)
    return 1 - torch.linalg.eigvalsh((whitened @ P.roll(-1, 0)[:, None, None] @ whitened.mT).sum(dim=2))[..., -1]


def satisfies(P: Array, maps: Array, mu: float) -> bool:
    """Whether, by their eigenvalues, every P is positive definite and every inequality holds."""
    if not np.isfinite(P).all():
        return False
    eigenvalues = np.linalg.eigvalsh(P)
    if (eigenvalues[:, 0] <= 1e-13 * np.abs(eigenvalues[:, -1])).any():
        return False
    return bool(_slack(torch.from_numpy(P), torch.from_numpy(maps), mu).min() >= 0)


@lru_cache(maxsize=8)
def _program(phases: int, vertices: int, n: int, diagonal: bool) -> tuple[Any, Any, Any, list[Any]]:
    """The SDP with its data as parameters, so that CVXPY compiles it once for all refits."""
    P = [cp.diag(cp.Variable(n)) if diagonal else cp.Variable((n, n), symmetric=True) for _ in range(phases)]
    mu = cp.Parameter(nonneg=True)
    congruences = [cp.Parameter((vertices * (n + 1) ** 2, n * n)) for _ in range(phases)]
    embed, corner = np.eye(n + 1, n), np.diag(np.eye(n + 1)[n])
    constraints = []
    for phase, congruence in enumerate(congruences):
        allowed = (1 - mu) * (embed @ P[phase] @ embed.T) + mu * corner
        reached = cp.reshape(congruence @ cp.vec(P[(phase + 1) % phases], order="C"), (-1, n + 1), order="C")
        constraints += [allowed - reached[row : row + n + 1] >> 0 for row in range(0, vertices * (n + 1), n + 1)]
    return cp.Problem(cp.Maximize(sum(cp.log_det(block) for block in P)), constraints), mu, congruences, P


def solve_sdp(maps: Array, mu: float, diagonal: bool) -> Array | None:
    """The P of greatest log det, which make the floor's volume least, or None if the solver finds none."""
    phases, vertices, _, n, _ = maps.shape
    tightened = maps / np.sqrt(1 - (1 - _MARGIN) * mu)
    products = np.einsum("pvtia,pvtjb->pvabij", tightened, tightened).reshape(phases, -1, n * n)
    with _SOLVER_LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # an inaccurate answer is judged by its eigenvalues
        problem, rate, congruences, P = _program(phases, vertices, n, diagonal)
        rate.value = mu
        for congruence, product in zip(congruences, products, strict=True):
            congruence.value = product
        try:
            problem.solve(solver=cp.CLARABEL, warm_start=False)
        except cp.SolverError:
            return None
        return None if P[0].value is None else np.array([block.value for block in P], dtype=float)


def train_cholesky(maps: Array, mu: float, diagonal: bool, iterations: int = 300) -> Array:
    """P = L Lᵀ by gradient descent on −log det P plus a hinge penalty on each inequality.

    Returns the largest P met that satisfies them all, or else the one that comes nearest.
    """
    phases, _, _, n, _ = maps.shape
    with torch.inference_mode(False), torch.enable_grad():
        data = torch.from_numpy(maps)
        raw = data.new_zeros(phases, n, n).requires_grad_()
        descent = torch.optim.Adam([raw], lr=0.1)
        schedule = torch.optim.lr_scheduler.ExponentialLR(descent, 0.01 ** (1 / iterations))
        radii = [spectral_radius(G[0, 0, :, :n]) * len(G[0]) ** 0.5 for G in maps]  # of each phase's A
        weight = 10 * phases * n / max(mu, 1 - min(radii))
        identity = data.new_ones(n).diag()
        best, best_rank = np.tile(np.eye(n), (phases, 1, 1)), (np.inf, np.inf)
        for _ in range(iterations):
            logs = raw.diagonal(dim1=1, dim2=2).clamp(-6, 6)
            factors = (identity if diagonal else identity + raw.tril(-1)) * logs.exp()[:, None]
            P = factors @ factors.mT
            slack = _slack(P, data, mu)
            rank = (max(0.0, -slack.min().item()), -logs.sum().item())
            if rank < best_rank:
                best, best_rank = P.detach().numpy(), rank
            hinge = ((1 - _MARGIN) * mu - slack).relu()
            descent.zero_grad()
            (weight * hinge.log1p().amax(dim=1).sum() - 2 * logs.sum()).backward()
            torch.nn.utils.clip_grad_norm_(raw, 10.0)
            descent.step()
            schedule.step()
    return best
