"""The average of the modes that fast switching imitates, and a quadratic that it makes fall.

States are divided by the domain's half-widths, so that their units do not matter.
"""

from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from lyapswitch.core.expressions.calculus import jacobian
from lyapswitch.core.expressions.graph import ZERO
from lyapswitch.core.model.system import System
from lyapswitch.core.questions.switching.question import SwitchingDesign
from lyapswitch.core.questions.switching.steepest import SteepestLaw, nominal_fields
from lyapswitch.core.taylor.tape import Tape

PRICES = (0.1, 1.0, 10.0, 100.0)  # of varying the shares, against the state's distance
MOST_TOUCHING = 4  # states for which a region that touches the domain's edge is tried
MOST_SHAPED = 8  # states for which the quadratic's shape is optimised


class Linearised(NamedTuple):
    """Each mode's field about the equilibrium, as matrices · z + offsets."""

    matrices: np.ndarray
    offsets: np.ndarray


def linearised(system: System) -> Linearised:
    """The slopes are averaged over two close points, so that a kink at the equilibrium does no harm."""
    n, scale, fields = system.n, system.domain.scale, nominal_fields(system)
    near = np.outer([1e-9, -1e-9], scale * np.sqrt(np.arange(2, n + 2)))
    matrices = np.array([Tape(jacobian(field, n))(near).mean(axis=0).reshape(n, n) for field in fields])
    offsets = np.array([np.zeros(n) if system.rests(field) else Tape(field)(0 * near)[0] for field in fields])
    return Linearised(np.nan_to_num(matrices * scale / scale[:, None]), np.nan_to_num(offsets / scale))


def duties(rates: Linearised, random: np.random.Generator) -> np.ndarray:
    """The modes' shares of the time: their average rests, or as nearly as it can, and is as stable as was found."""
    count, sizes = len(rates.offsets), np.abs(rates.offsets).max(axis=0)
    balance = 1e6 * np.vstack([(rates.offsets / np.where(sizes > 0, sizes, 1)).T, np.full(count, 10.0)])

    def feasible(wish: np.ndarray) -> np.ndarray:
        sums = np.r_[np.zeros(len(balance) - 1), 1e7]
        shares = optimize.nnls(np.vstack([balance, np.eye(count)]), np.r_[sums, wish], maxiter=100 * count)[0]
        return shares / shares.sum()

    def growth(wish: np.ndarray) -> float:
        return float(np.linalg.eigvals(np.tensordot(feasible(wish), rates.matrices, 1)).real.max())

    start = min([*np.eye(count), *random.dirichlet(np.ones(count), 40)], key=growth)
    return feasible(optimize.minimize(growth, start, method="Nelder-Mead", options={"maxfev": 150}).x)


def exact_duties(system: System, shares: np.ndarray) -> tuple[Fraction, ...]:
    """Fractions near the shares with which, if there are any and the fields are rational there, the average rests."""
    rough = [Fraction(share).limit_denominator(100_000) for share in shares]
    rough[int(shares.argmax())] += 1 - sum(rough)
    used = [k for k, share in enumerate(shares) if share > 1e-9]
    columns = [[system.expansion.origin(part).rational for part in nominal_fields(system)[k]] for k in used]
    if any(None in column for column in columns) or not any(map(any, columns)):
        return tuple(rough)
    import sympy

    balance, guess = sympy.Matrix([[*column, 1] for column in columns]).T, sympy.Matrix([rough[k] for k in used])
    wanted = sympy.Matrix([0] * system.n + [1])
    exact = guess + balance.pinv() * (wanted - balance * guess)
    if balance * exact != wanted or min(exact) < 0:
        return tuple(rough)
    found = {k: Fraction(share.p, share.q) for k, share in zip(used, exact, strict=True)}
    return tuple(found.get(k, Fraction(0)) for k in range(len(shares)))


class Average(NamedTuple):
    """zᵀ · matrix · z falls along the average in which the modes have the shares `duties` + `gains` · z."""

    cost: float
    matrix: np.ndarray
    duties: np.ndarray
    gains: np.ndarray


def averages(system: System, rates: Linearised, random: np.random.Generator, ripple: bool = False) -> list[Average]:
    """Stable averages, the most promising first: with fixed shares, and with shares that a regulator varies."""
    shares, n = duties(rates, random), system.n
    mean, used = np.tensordot(shares, rates.matrices, 1), np.flatnonzero(shares > 1e-6)
    trades = np.zeros((len(shares), len(used) - 1))  # the changes of the shares that keep their sum
    trades[used] = linalg.null_space(np.ones((1, len(used))))
    pushes, choices = rates.offsets.T @ trades, [np.zeros((len(shares), n))]
    for price in PRICES if pushes.any() else ():
        with suppress(np.linalg.LinAlgError, ValueError):
            cost = linalg.solve_continuous_are(mean, pushes, np.eye(n), price * np.eye(trades.shape[1]))
            choices.append(-trades @ pushes.T @ cost / price)
    found = (_shaped(system, rates, shares, gains, ripple) for gains in choices)
    return sorted(filter(None, found), key=lambda average: average.cost)


def _shaped(system: System, rates: Linearised, shares: np.ndarray, gains: np.ndarray, ripple: bool) -> Average | None:
    """None if the average is not stable.

    The quadratic's shape trades the volume of its largest level set, in the domain and with no negative share, against
    its rate of decay and, with `ripple`, against the size of the set in which switching keeps the state moving.
    """
    n, average = system.n, np.tensordot(shares, rates.matrices, 1) + rates.offsets.T @ gains
    if not np.linalg.eigvals(average).real.max() < -1e-9 * np.abs(average).max():
        return None
    room = np.maximum(np.abs(system.domain.box).min(axis=0) / system.domain.scale, 1e-3)
    walls, upper = np.vstack([np.diag(1 / room), gains / np.maximum(shares, 1e-6)[:, None]]), np.triu_indices(n)

    def solved(entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        root = np.zeros((n, n))
        root[upper] = entries
        decay = root.T @ root + 1e-6 * np.sum(root**2) * np.eye(n)
        return linalg.solve_continuous_lyapunov(average.T, -decay), decay

    def cost(entries: np.ndarray) -> float:
        matrix, decay = solved(entries)
        inverse = np.linalg.inv(matrix)
        reach, rate = np.einsum("ki,ij,kj->k", walls, inverse, walls), np.linalg.eigvals(inverse @ decay).real.min()
        smallness = np.linalg.slogdet(matrix)[1] / n + np.log(np.sum(reach**8)) / 8
        if not ripple:
            return float(smallness - 0.15 * np.log(rate))
        kick = np.einsum("k,ki,ij,kj->", shares, rates.offsets, matrix, rates.offsets)
        return float(smallness + 0.5 * np.log(kick * np.trace(inverse) / rate + 1e-300))

    entries = np.eye(n)[upper]
    if n <= MOST_SHAPED:
        entries = optimize.minimize(cost, entries, method="L-BFGS-B", options={"maxfun": 500}).x
    matrix = solved(entries)[0]
    return Average(cost(entries), (matrix + matrix.T) / (2 * np.abs(matrix).max()), shares, gains)


def steepest_laws(question: SwitchingDesign, random: np.random.Generator) -> list[SteepestLaw]:
    """A law for each stable average, its levels not yet chosen."""
    system, scale = question.system, question.system.domain.scale
    found = averages(system, linearised(system), random)
    exact = exact_duties(system, found[0].duties) if found else ()
    return [
        SteepestLaw(
            question, ZERO, 1.0, 0.0, None, np.linalg.cholesky(own.matrix).T / scale, exact, own.gains / scale, touching
        )
        for own in found
        for touching in ([False, True] if system.n <= MOST_TOUCHING else [False])
    ]
