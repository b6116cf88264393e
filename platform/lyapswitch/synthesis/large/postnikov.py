"""The search for Lur'e-Postnikov functions whose level sets have a large intersection.

The inequalities are bilinear in the functions, their couplings and the reaches. An augmented Lagrangian treats them all
at once, with L-BFGS on its gradient. The volume's gradient comes from points on the region's boundary.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from lyapswitch.checking.session import Session
from lyapswitch.core.arithmetic.matrices import ceiling
from lyapswitch.core.deadline import check_time
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import ZERO
from lyapswitch.core.questions.large.ellipsoids import MatrixProof
from lyapswitch.core.questions.large.postnikov import PostnikovProof, joint_form, wall_rows
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.reporting.star_shaped import respread
from lyapswitch.synthesis.large.bilinear import STRETCHES, Bilinear, Unknowns, symmetric
from lyapswitch.synthesis.large.matrices import BUDGET

MOST_STATES = 48
WORK = 21_000_000  # the most that the cubes of the orders of the `decrease` forms may add up to
ROUNDS = (4, 7, 12)  # of the multipliers, after which a proof is tried
MORE_ROUNDS = (15, 18)  # the same, only if the last proof fails
STEPS = 60  # of L-BFGS in a round
FIRST_PENALTY, GROWTH = 4.0, 1.35
MARGINS = (0.006, 0.003)  # of `decrease`, as a share of the ellipsoid's own; and of the walls
STIFFNESS = 4.0  # of the walls and the volume in a matrix, beside that of `decrease`
RAYS = 5000
SHARPNESS = 40.0  # of the smooth maximum
PADDINGS = (1.01, 1.02, 1.1)  # by which sampled bounds are widened, until the verifier proves them


class Boundary(NamedTuple):
    """For points of the region's boundary, a column each: their monomials of degree two, and their integrals.

    `shares` are their parts of the volume. Single precision is enough.
    """

    features: np.ndarray
    shares: np.ndarray

    def height(self, x: Unknowns) -> tuple[float, np.ndarray, np.ndarray]:
        """The mean of the greatest function, smoothed, with its gradients by the matrices and the weights.

        The logarithm of the volume rises by n/2 times what that falls.
        """
        upper, matrices = np.triu_indices(x.matrices.shape[1]), np.zeros_like(x.matrices)
        values = np.hstack([x.matrices[:, *upper], x.weights], dtype=np.float32) @ self.features
        highest = values.max(axis=0)
        parts = np.exp(np.maximum(SHARPNESS * (values - highest), -30.0))
        total = parts.sum(axis=0)
        matrices[:, *upper], weights = np.hsplit(parts * (self.shares / total) @ self.features.T, [len(upper[0])])
        mean = (highest + np.log(total) / SHARPNESS).astype(float) @ self.shares
        return mean, symmetric(matrices), weights


class Coordinates:
    """Those of L-BFGS, in which the forms are about equally sensitive to every direction."""

    def __init__(self, bilinear: Bilinear, example: Unknowns) -> None:
        n, self.example = bilinear.system.n, example
        rows, columns = np.triu_indices(n)
        basis = symmetric(np.eye(n)[rows, :, None] * np.eye(n)[columns, None])
        basis /= np.linalg.norm(basis, axis=(1, 2), keepdims=True)
        curvature = STIFFNESS * np.eye(len(basis))
        for frame, field in zip(bilinear.frames, bilinear.fields, strict=True):
            check_time()
            effects = symmetric(2 * frame[:, :n].mT @ basis @ (field @ frame)).reshape(len(basis), -1)
            curvature += effects @ effects.T
        factor, basis = np.linalg.cholesky(curvature / STIFFNESS), basis.reshape(len(basis), -1)
        self._out, self._in = linalg.solve_triangular(factor, basis, lower=True), basis.T @ factor
        self._shapes = example._replace(matrices=np.zeros((len(example.matrices), len(basis))))
        self._units = self._shapes.filled(*bilinear.units)
        low = self._shapes.filled(-np.inf, -np.inf, 0.0, 0.0, 0.0, STRETCHES[0])
        high = self._shapes.filled(*[np.inf] * 5, bilinear.furthest)
        self.bounds = optimize.Bounds(low / self._units, high / self._units)

    def _through(self, x: Unknowns, matrix: np.ndarray) -> np.ndarray:
        return x._replace(matrices=x.matrices.reshape(len(x.matrices), -1) @ matrix).flat()

    def of(self, x: Unknowns) -> np.ndarray:
        return self._through(x, self._in) / self._units

    def gradient(self, slopes: Unknowns) -> np.ndarray:
        return self._through(slopes, self._out.T) * self._units

    def unknowns(self, flat: np.ndarray) -> Unknowns:
        return self.example.like(self._through(self._shapes.like(flat * self._units), self._out))


class PostnikovSearch:
    """Starts from a proof by one ellipsoid. Raises InputError for a system that is not covered, or is too large."""

    def __init__(self, start: MatrixProof, session: Session, random: np.random.Generator) -> None:
        self.start, self.system, self.session = start, start.system, session
        lure, modes, terms = joint_form(self.system)
        most = WORK // (len(modes) * (self.system.n + len(lure.channels)) ** 3)
        if not most or self.system.n > MOST_STATES:
            raise InputError("the system is too large for Lur'e-Postnikov functions")
        self.bilinear = Bilinear(self.system, start.matrices[0] / start.level)
        z, tangents = lure.arguments(self.system.y), self.bilinear.tangents
        self._integrals = Tape([ZERO, *(term.less(tangents[term.port], z[term.port])[1] for term in terms)])
        self._rays, self._spread = _unit(random.standard_normal((RAYS, self.system.n))), np.eye(self.system.n)
        self.coordinates = Coordinates(self.bilinear, self._first(most))

    def proofs(self, make: Callable[..., PostnikovProof]) -> Iterator[PostnikovProof]:
        """Ever larger regions, each with its bounds on the nonlinear terms proved."""
        x = self.coordinates.example
        duals = [0 * forms for forms in self.bilinear.forms(x)[:2]]
        for count in range(1, MORE_ROUNDS[-1] + 1):
            self.session.say(f"shaping {len(x.matrices)} Lur'e-Postnikov functions")
            x, duals = self._round(x, duals, FIRST_PENALTY * GROWTH ** (count - 1))
            if count in ROUNDS + MORE_ROUNDS and (proof := self._proof(x, make)):
                yield proof
                if count >= ROUNDS[-1]:
                    return

    def _first(self, most: int) -> Unknowns:
        """The ellipsoid, flattened against each wall; and then against each wall turned the way the flow turns it."""
        bilinear, n = self.bilinear, self.system.n
        normals = np.linalg.eigh(bilinear.walls)[1][..., -1]
        kept, nearest = np.unique(np.argmax(np.abs(normals @ normals.T) > 1 - 1e-9, axis=1), return_inverse=True)
        normals = normals[kept]
        turns = normals @ bilinear.fields[:, 0, :, :n].mean(axis=0)
        turns -= normals * (turns * normals).sum(axis=1, keepdims=True)
        rows = np.vstack([normals, _unit(normals + _unit(turns))])[:most]
        count, shape = len(rows), (len(bilinear.fields), len(rows))
        return Unknowns(
            0.8 * np.eye(n) + 0.2 * rows[:, None] * rows[..., None],
            np.zeros((count, len(bilinear.ports))),
            np.full((*shape, len(bilinear.owners)), 0.25) * bilinear.units.multipliers,
            np.full((*shape, count), 0.3 * bilinear.units.couplings / count),
            np.eye(count)[nearest % count] + 0.1 / count,
            np.minimum(0.1, bilinear.furthest),
        )

    def _boundary(self, x: Unknowns) -> Boundary:
        """Along random rays, which are spread as the region last was."""
        bilinear, n = self.bilinear, self.system.n
        rays = self._rays @ np.linalg.cholesky(self._spread).T
        i, j = np.triu_indices(n)
        products = (rays[:, i] * rays[:, j] * np.where(i == j, 1.0, 2.0)).T
        quadratics = x.matrices[:, i, j] @ products
        walls = heights = (bilinear.walls_at(x.stretches)[:, i, j] @ products).max(axis=0)
        for _ in range(5):
            radii = heights**-0.5
            integrals = np.nan_to_num(self._integrals(rays * radii[:, None] @ bilinear.basis.T)[:, 1:].T)
            heights = np.maximum(walls, (quadratics + x.weights @ integrals * heights).max(axis=0))
        shares, self._spread = respread(rays, radii, self._spread)
        return Boundary(np.vstack([products * radii**2, integrals], dtype=np.float32), shares.astype(np.float32))

    def _round(self, x: Unknowns, duals: list[np.ndarray], penalty: float) -> tuple[Unknowns, list[np.ndarray]]:
        """Minimise the augmented Lagrangian, and then move its multipliers."""
        boundary, coordinates, half = self._boundary(x), self.coordinates, self.system.n / 2

        def moved(x: Unknowns) -> tuple[list[np.ndarray], Unknowns]:
            *forms, adjoint = self.bilinear.forms(x)
            found = [
                _positive_part(dual + penalty * (form + margin * np.eye(form.shape[-1])))
                for dual, form, margin in zip(duals, forms, MARGINS, strict=True)
            ]
            return found, adjoint(*found)

        def lagrangian(flat: np.ndarray) -> tuple[float, np.ndarray]:
            check_time()
            point = coordinates.unknowns(flat)
            (found, slopes), (height, matrices, weights) = moved(point), boundary.height(point)
            slopes.matrices[:] += half * matrices
            slopes.weights[:] += half * weights
            return half * height + sum(np.vdot(D, D) for D in found) / (2 * penalty), coordinates.gradient(slopes)

        settings = {"method": "L-BFGS-B", "jac": True, "bounds": coordinates.bounds, "options": {"maxiter": STEPS}}
        x = coordinates.unknowns(optimize.minimize(lagrangian, coordinates.of(x), **settings).x)
        return x, moved(x)[0]

    def _proof(self, x: Unknowns, make: Callable[..., PostnikovProof]) -> PostnikovProof | None:
        """The proof at the highest level, in the system's coordinates, if it holds."""
        inverse, shares = np.linalg.inv(self.bilinear.basis), x.supports / x.supports.sum(axis=1, keepdims=True)
        functions = symmetric(inverse.T @ x.matrices @ inverse), x.weights
        for padding in PADDINGS:
            bounds, factors = self.bilinear.bounds(x.stretches, padding), (x.multipliers, x.couplings, shares)
            proof = make(self.start.question, self.start.wait, 1.0, *functions, *bounds, *factors)
            walls = zip(wall_rows(self.system), proof.limits, shares, strict=True)
            level = float(min(limit**2 / ceiling(rows.T @ rows, proof.floor(own)) for rows, limit, own in walls))
            if not 0 < level < math.inf:
                break
            proof = replace(proof, level=level * (1 - 1e-6))
            if not all(form.positive() for *_, form in proof.inequalities()):
                break
            if not self.session.prove("the sectors", proof.family, proof.bounds(), BUDGET):
                return proof
        return None


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)


def _positive_part(forms: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(forms)
    first = min(np.sum(values <= 0, axis=-1).min(), forms.shape[-1] - 1)  # few are positive
    return (vectors[..., first:] * values[..., None, first:].clip(0)) @ vectors[..., first:].mT
