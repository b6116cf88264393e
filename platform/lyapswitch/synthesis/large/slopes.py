"""Sector bounds of a mode's nonlinear terms, estimated from samples. The verifier proves them later."""

import functools

import numpy as np

from lyapswitch.core.expressions.graph import Expr
from lyapswitch.core.model.lure import Lure
from lyapswitch.core.model.system import System
from lyapswitch.core.questions.large.integrals import NEAR, Integrals, Integrand
from lyapswitch.core.questions.large.sectors import Sectors
from lyapswitch.core.taylor.tape import Tape

SAMPLES = 1024  # for each argument of a term
SHARES = np.outer([-1, 1], np.append(np.geomspace(float(NEAR), 0.1, 8), np.linspace(0.1, 1, 120))).ravel()  # of a reach
RATIOS = np.linspace(0, 0.5, 101)


@functools.lru_cache(maxsize=32)
def _samples(arguments: int, parameters: int) -> np.ndarray:
    """Points of a cube, at all distances from its middle, and with many on its faces and corners."""
    random, count = np.random.default_rng(0), SAMPLES * arguments
    points = random.uniform(-1.6, 1.6, (count, arguments + parameters)).clip(-1, 1)
    radii = np.concatenate([np.ones(count // 4), np.geomspace(1e-4, 1, count // 4), np.linspace(0.01, 1, count // 2)])
    points[:, :arguments] *= (radii / np.abs(points[:, :arguments]).max(axis=1))[:, None]
    return points


@functools.lru_cache(maxsize=4096)
def _tape(function: Expr) -> Tape:
    return Tape([function])


def estimate(system: System, lure: Lure, reaches: np.ndarray, padding: float) -> Sectors:
    """Sectors within those reaches, widened by the factor `padding`. A spread is NaN if its term is not defined.

    The multipliers are left at 1.
    """
    slopes, spreads = np.zeros((2, len(reaches)))
    low, high = system.box[:, system.n : system.n + len(system.ranges)]
    for function, ports in lure.channels:
        k = len(ports)
        v, settings = np.split(_samples(k, len(low)), [k], axis=1)
        parameters = (low + high) / 2 + settings * (high - low) / 2
        values, starts = (_tape(function)(np.hstack([z, parameters]))[:, 0] for z in (v * reaches[ports], 0 * v))
        values, lengths = values - starts, np.linalg.norm(v, axis=1)
        if k == 1:
            slope = np.array([(np.max(values / v[:, 0]) + np.min(values / v[:, 0])) / 2])
        else:  # the samples' mirror images would fit the even part with no slope
            mirrored = _tape(function)(np.hstack([-v * reaches[ports], parameters]))[:, 0] - starts
            slope = np.linalg.lstsq(v / lengths[:, None], np.nan_to_num((values - mirrored) / 2 / lengths))[0]
        spread = padding * np.max(np.abs(values - v @ slope) / lengths) + 1e-7 * np.abs(slope).sum() + 1e-30
        slopes[ports], spreads[ports] = slope / reaches[ports], spread / reaches[ports]
    return Sectors(reaches, slopes, spreads, np.ones(len(lure.channels)))


def estimate_integrals(terms: list[Integrand], slopes: np.ndarray, reaches: np.ndarray, padding: float) -> Integrals:
    """Bounds on the integrals within those reaches, about the tangents `slopes`, widened by the factor `padding`."""
    ratios, errors = np.zeros((2, len(terms)))
    for k, (term, slope) in enumerate(zip(terms, slopes, strict=True)):
        z = SHARES[:, None] * reaches[term.port]
        (whole, rounding), near = _tape(term.primitive).enclose(z), z * float(NEAR)
        secants, inner = (_tape(term.change)(part) / part - slope for part in (z, near))
        gaps = np.abs(whole / z**2 - slope / 2 - RATIOS * secants).max(axis=0)
        ratios[k] = RATIOS[np.argmin(gaps)]
        errors[k] = padding * max(gaps.min(), np.abs(inner).max()) + 1e-5 * abs(slope) + 100 * (rounding / z**2).max()
    return Integrals(slopes, ratios, errors + 1e-30)
