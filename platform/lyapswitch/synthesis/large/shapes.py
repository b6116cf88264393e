"""One subsystem's function while it is being shaped: a form H, and how well it meets its conditions on samples."""

import itertools
from typing import NamedTuple

import numpy as np

from lyapswitch.core.functions.polynomial import Polynomial
from lyapswitch.core.model.subsystems import Subsystem
from lyapswitch.core.model.system import System
from lyapswitch.core.questions.large.composition import sign_kept
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.synthesis.large.quadratics import lyapunov
from lyapswitch.synthesis.large.splits import decay_rate

DEGREES = {2: 6, 3: 4}  # by the number of states; otherwise 2
RAYS = {1: 1, 2: 48, 3: 200}  # by the number of states; otherwise 100 for each
LEVELS = np.array([1e-3, 0.35, 0.65, 0.85, 1.0])  # the values of √V at which each ray is sampled
ROOM = 0.004  # by which a reach at first exceeds the furthest sample
DECAY = 0.04  # the rate that is first asked for, as a share of the subsystem's own at the equilibrium
ASCENTS = 8
STEP = 1e-6  # of finite differences


def _spread(count: int, k: int, random: np.random.Generator) -> np.ndarray:
    """Directions over half of a sphere: evenly on a circle, on Fibonacci's spiral in space, and then at random."""
    shares = (np.arange(count) + 0.5) / count
    if k == 2:
        return np.column_stack([np.cos(np.pi * shares), np.sin(np.pi * shares)])
    if k == 3:
        angles, radii = np.pi * (3 - np.sqrt(5)) * np.arange(count), np.sqrt(1 - shares**2)
        return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), shares])
    return random.standard_normal((count, k))


class Samples(NamedTuple):
    """For each: a ray, √V, the subsystem's own share of that, the field's number, and settings in [−1, 1].

    The settings are those of the parameters, and then of the signals.
    """

    rays: np.ndarray
    levels: np.ndarray
    shares: np.ndarray
    fields: np.ndarray
    settings: np.ndarray

    def at(self, rows: np.ndarray) -> Samples:
        return Samples(*(part[rows] for part in self))


class Shape:
    """H(y) = Σ weight · monomial of z, with y = basis · z. `rays` are unit vectors in z, one of each opposite pair.

    The first `even` rays are evenly spread. `gains` takes the reaches of the states in `neighbours` to its signals'.
    Conditions are asked only where the states and signals have their `signs`.
    It holds only arrays, so it can go to an actor.
    """

    def __init__(
        self, system: System, part: Subsystem, signs: np.ndarray, jacobians: np.ndarray, random: np.random.Generator
    ) -> None:
        self.discrete, self.states, k = system.discrete, list(part.states), len(part.states)
        self.ranges = system.box[:, system.n : system.n + len(system.ranges)]
        self.degree, self.decay, self.room = DEGREES.get(k, 2), DECAY, ROOM
        self.tapes = [Tape(field) for field in part.fields.values()]
        self.neighbours = sorted({state for signal in part.signals for state, _ in signal})
        self.gains = np.zeros((len(part.signals), len(self.neighbours)))
        for row, signal in zip(self.gains, part.signals, strict=True):
            for state, weight in signal:
                row[self.neighbours.index(state)] = abs(weight)
        self.signs = signs[self.states]
        self.signal_signs = np.array([sign_kept(signal, signs) for signal in part.signals], int)
        units = system.domain.scale[self.states]
        blocks = jacobians[:, self.states][:, :, self.states] * units / units[:, None]
        self.speed = max(1e-9, min(decay_rate(block, system.discrete) for block in blocks))
        guesses = [Q for block in blocks if (Q := lyapunov(block, system.discrete)) is not None]
        self.basis = units[:, None] * np.linalg.cholesky(np.mean(guesses or [np.eye(k)], axis=0))
        terms = itertools.combinations_with_replacement(range(k), self.degree)
        self.powers = np.array([np.bincount(term, minlength=k) for term in terms])
        self.even = RAYS.get(k, 100 * k)
        self._even_rays = _spread(self.even, k, random)
        self._resample()
        self.weights = np.linalg.lstsq(self.monomials, np.ones(self.even))[0]

    def ask(self, share: float) -> None:
        """Ask for no more than that share of its own rate of decay, and leave room in proportion."""
        self.decay = min(self.decay, share)
        self.room = ROOM * self.decay / DECAY

    def _resample(self) -> None:
        k, none = len(self.states), np.zeros(0, int)
        self.rays, self.monomials = np.zeros((0, k)), np.zeros((0, len(self.powers)))
        self.slopes = np.zeros((0, k, len(self.powers)))
        self.samples = Samples(none, none, none, none, np.zeros((0, self.ranges.shape[1] + len(self.gains))))
        self.add(self._even_rays)

    def whiten(self) -> None:
        """Change to coordinates in which the region is about round, so that the rays cover its edge evenly."""
        radii, rays = self.radii(self.weights)[: self.even], self.rays[: self.even]
        moments = (rays.T * radii ** (len(self.states) + 2)) @ rays
        turn = np.linalg.cholesky(moments / np.diag(moments).mean())
        self._resample()
        values = self._monomials(self.rays @ turn.T, self.powers) @ self.weights
        self.weights = np.linalg.lstsq(self.monomials, values)[0]
        self.basis = self.basis @ turn

    def _slopes(self, rays: np.ndarray) -> np.ndarray:
        lowered = (self.powers - np.eye(rays.shape[1], dtype=int)[:, None]).clip(0)
        return self._monomials(rays, lowered) * self.powers.T

    def _monomials(self, z: np.ndarray, powers: np.ndarray) -> np.ndarray:
        table = z[..., None] ** np.arange(self.degree + 1)
        return table[..., np.arange(z.shape[-1]), powers].prod(axis=-1)

    def add(self, rays: np.ndarray, levels: np.ndarray = LEVELS, share: float = 1.0, settings: object = 0.0) -> None:
        """Sample along those rays too."""
        rays, first = rays / np.linalg.norm(rays, axis=1, keepdims=True), len(self.rays)
        self.rays, self.slopes = np.vstack([self.rays, rays]), np.vstack([self.slopes, self._slopes(rays)])
        self.monomials = np.vstack([self.monomials, self._monomials(rays, self.powers)])
        sides = (first + np.arange(len(rays)), levels, [share, -share], np.arange(len(self.tapes)))
        columns = [side.ravel() for side in np.meshgrid(*sides)]
        new = [*columns, np.broadcast_to(settings, (len(columns[0]), self.samples.settings.shape[1]))]  # type: ignore[call-overload]
        self.samples = Samples(*map(np.concatenate, zip(self.samples, new, strict=True)))

    def radii(self, weights: np.ndarray) -> np.ndarray:
        """Along each ray, the distance in z at which H is 1; for each row of weights, if there are several."""
        return np.maximum(weights @ self.monomials.T, 1e-300) ** (-1 / self.degree)

    def gauge(self, z: np.ndarray) -> float:
        """√V at one point."""
        return float(np.abs(self._monomials(z, self.powers) @ self.weights) ** (1 / self.degree))

    def extents(self) -> tuple[np.ndarray, np.ndarray]:
        """The monomials of each ray, and how far it reaches along each state. The last rays reach furthest of all."""
        extents = self.radii(self.weights)[:, None] * np.abs(self.rays @ self.basis.T)
        z = self.rays[extents.argmax(axis=0)]
        for _ in range(ASCENTS if len(self.states) > 2 else 0):  # on the logarithm of each state's extent
            inward = self._slopes(z) @ self.weights / (self._monomials(z, self.powers) @ self.weights)[:, None]
            z = z + 0.4 * (self.basis / (self.basis * z).sum(axis=1, keepdims=True) - inward / self.degree)
            z /= np.linalg.norm(z, axis=1, keepdims=True)
        monomials = self._monomials(z, self.powers)
        furthest = np.abs(monomials @ self.weights)[:, None] ** (-1 / self.degree) * np.abs(z @ self.basis.T)
        return np.vstack([self.monomials, monomials]), np.vstack([extents, furthest])

    def excess(self, samples: Samples, weights: np.ndarray, heard: np.ndarray) -> np.ndarray:
        """By how much each sample lacks the decay asked for: a row for each row of weights and of signals' reaches."""
        (low, high), count = self.ranges, self.ranges.shape[1]
        radii = self.radii(weights)[:, samples.rays] * samples.levels * samples.shares
        y = radii[..., None] * (self.rays @ self.basis.T)[samples.rays]
        parameters = (low + high) / 2 + samples.settings[:, :count] * (high - low) / 2
        shares = samples.settings[:, count:]
        signals = heard[:, None] * (np.where(shares * self.signal_signs < 0, 0.0, shares) * samples.levels[:, None])
        points = np.concatenate([y, np.broadcast_to(parameters, (len(y), *parameters.shape)), signals], axis=2)
        motion = np.empty_like(y)
        for number, tape in enumerate(self.tapes):
            own = samples.fields == number
            motion[:, own] = tape(points[:, own].reshape(-1, points.shape[2])).reshape(len(y), -1, y.shape[2])
        motion = motion @ np.linalg.inv(self.basis).T
        if self.discrete:
            values = np.einsum("asm,am->as", self._monomials(motion, self.powers), weights)
            rates = np.abs(values) ** (1 / self.degree) / samples.levels - 1
        else:
            gradients = (self.slopes @ weights.T).transpose(2, 0, 1) / (weights @ self.monomials.T)[..., None]
            rates = (gradients[:, samples.rays] * motion).sum(axis=2) / (self.degree * radii)
        excess = np.nan_to_num(rates / self.speed + self.decay, nan=10.0).clip(-1e4, 1e4)
        if self.signs.any():
            excess[:, (y[0] * self.signs < -1e-9 * np.abs(y[0]).max(axis=1, keepdims=True)).any(axis=1)] = -1e4
        return excess

    def heard(self, reaches: np.ndarray) -> np.ndarray:
        """The reach of each signal, from those of all the states."""
        return self.gains @ reaches[self.neighbours]

    def excesses(self, reaches: np.ndarray) -> np.ndarray:
        """Each sample's excess."""
        return self.excess(self.samples, self.weights[None], self.heard(reaches)[None])[0]

    def worst(self, reaches: np.ndarray) -> np.ndarray:
        """Each sample's excess, after each of its settings in turn has been moved to where it does most harm."""
        samples, current = self.samples, (self.weights[None], self.heard(reaches)[None])
        worst = self.excesses(reaches)
        for column in range(samples.settings.shape[1]):
            settings = samples.settings.copy()
            for _ in range(2):  # to each of the other two of −1, 0 and 1
                settings[:, column] = (settings[:, column].round() + 2) % 3 - 1
                trial = self.excess(samples._replace(settings=settings), *current)[0]
                samples.settings[trial > worst, column] = settings[trial > worst, column]
                worst = np.maximum(worst, trial)
        return worst

    def falls(self, reaches: np.ndarray) -> bool:
        """Whether V falls at every sample, if perhaps more slowly than was asked."""
        return bool(self.worst(reaches).max() < self.decay)

    def holds(self, reaches: np.ndarray) -> bool:
        """Whether it also keeps within its reaches."""
        return self.falls(reaches) and bool((self.extents()[1] < reaches[self.states]).all())

    def directions(self) -> np.ndarray:
        """Columns of changes to the weights, each of which moves the region's edge by about its own radius."""
        relative = self.monomials[: self.even] / (self.monomials[: self.even] @ self.weights)[:, None]
        return np.linalg.inv(np.linalg.qr(relative, mode="r")) * self.degree * np.sqrt(self.even / len(self.powers))

    def linearised(
        self, reaches: np.ndarray, worst: np.ndarray, directions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the excesses `worst`, each ray's greatest, with their slopes along `directions` and each signal's log."""
        order = np.lexsort((-worst, self.samples.rays))
        rays = self.samples.rays[order]
        kept = order[np.arange(len(order)) - np.searchsorted(rays, rays) < (2 if self.even > 1 else 20)]
        moves = STEP * np.eye(directions.shape[1] + len(self.gains))
        own, others = np.split(moves, [directions.shape[1]], axis=1)
        moved = self.excess(
            self.samples.at(kept), self.weights + own @ directions.T, self.heard(reaches) * (1 + others)
        )
        along, heard = np.split((moved - worst[kept]).T / STEP, [directions.shape[1]], axis=1)
        return worst[kept], along, heard

    def scale(self, factor: float) -> None:
        """Stretch the region by that factor."""
        self.weights = self.weights / factor**self.degree

    def form(self) -> Polynomial:
        k = len(self.states)
        return Polynomial(
            np.linalg.inv(self.basis), np.pad(self.powers, ((0, 0), (0, 2))), np.zeros((k, k)), self.weights
        )
