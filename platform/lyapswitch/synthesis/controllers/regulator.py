"""Linear-quadratic regulators for a plant's linearisation, and the reason if there can be none."""

import warnings

import numpy as np
from scipy import linalg

from lyapswitch.synthesis.controllers.plant import Plant
from lyapswitch.synthesis.learners.feedback import Feedback, Law

DISCOUNTS = (0.0, 0.01, 1.1)  # of the plant's speed: what no input reaches must then seem to decay
TOLERANCE = 1e-7


def _scaled(plant: Plant, mode: str, sizes: np.ndarray | float = 1.0) -> tuple[np.ndarray, np.ndarray, float]:
    """A and B for states in shares of the domain and inputs over their sizes, and the speed of the plant's motion."""
    system, (a, b) = plant.system, plant.linearisations[mode]
    scale = system.domain.scale
    a, b = a * scale / scale[:, None], b * sizes / scale[:, None]
    return a, b, float(np.linalg.norm(a - system.discrete * np.eye(system.n), 2))


def input_sizes(plant: Plant) -> np.ndarray:
    """A typical size of each input: half its range or, if it is free, enough to rival the plant's own motion."""
    sizes = []
    for mode in plant.system.modes:
        _, b, speed = _scaled(plant, mode)
        effect = np.linalg.norm(b, axis=0)
        sizes.append(np.where(effect > 0, (speed if speed > TOLERANCE else 1.0) / effect.clip(1e-300), 0.0))
    free = np.where(np.any(sizes, axis=0), np.max(sizes, axis=0), 1.0)
    return np.where(np.isfinite(plant.limits[0]), (plant.limits[1] - plant.limits[0]) / 2, free)


def _gain(a: np.ndarray, b: np.ndarray, speed: float, effort: float, discrete: bool) -> np.ndarray:
    identity, weight = np.eye(len(a)), effort * np.eye(b.shape[1])
    for shift in speed * np.array(DISCOUNTS):
        try:
            with warnings.catch_warnings(action="ignore"):
                if not discrete:
                    return b.T @ linalg.solve_continuous_are(a - shift * identity, b, identity, weight) / effort
                cost = linalg.solve_discrete_are(a / (1 + shift), b, identity, weight)
                return np.linalg.solve(weight + b.T @ cost @ b, b.T @ cost @ a)
        except np.linalg.LinAlgError, ValueError:
            continue
    return 0 * b.T


def regulator(plant: Plant, effort: float = 1.0) -> Feedback:
    """Each mode's regulator. The states are weighted by the domain, and the inputs by `effort` over their size."""
    system, sizes, laws = plant.system, input_sizes(plant), []
    for mode, rest in plant.rest.items():
        gain = _gain(*_scaled(plant, mode, sizes), effort, system.discrete)
        gain[np.abs(gain) < 1e-9 * np.abs(gain).max()] = 0.0
        laws.append(Law.linear(rest, -sizes[:, None] * gain / system.domain.scale))
    serves = {mode: number for number, mode in enumerate(system.modes)}
    return Feedback(tuple(laws), serves, plant.columns, plant.limits, sizes)


def unreachable(plant: Plant, mode: str) -> tuple[complex, bool] | None:
    """An eigenvalue that does not decay and that no input moves (Hautus's test), and whether it grows."""
    system, (a, b, speed) = plant.system, _scaled(plant, mode, input_sizes(plant))
    b, speed = b / np.linalg.norm(b, axis=0).clip(TOLERANCE * (speed or 1.0)), max(speed, TOLERANCE)
    for value in sorted(np.linalg.eigvals(a), key=lambda value: -(abs(value) if system.discrete else value.real)):
        growth = (abs(value) - 1 if system.discrete else value.real) / speed
        pencil = np.hstack([(a - value * np.eye(system.n)) / speed, b])
        if growth > -TOLERANCE and np.linalg.svd(pencil, compute_uv=False)[-1] < TOLERANCE:
            return complex(value), bool(growth > 1e-4)
    return None
