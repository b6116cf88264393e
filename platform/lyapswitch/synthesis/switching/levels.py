"""Choosing a law's level and inner level: the widest band of values in which no sample breaks a demand."""

import itertools
from dataclasses import replace

import numpy as np

from lyapswitch.checking.session import Session
from lyapswitch.core.model.sets import satisfied
from lyapswitch.core.questions.switching.levels import Kind, LevelLaw
from lyapswitch.core.taylor.tape import Tape

SAMPLES = 6000
ROUNDS = 12
NARROWEST = 1.2  # the least ratio of the level to the inner level that is worth a proof


class Ellipsoids:
    """The functions in force, at some readings of the clock, each as (y − centre)ᵀP(y − centre) + its least value."""

    def __init__(self, law: LevelLaw) -> None:
        system, tape = law.question.system, Tape(law.in_force)
        n, steps = system.n, np.diag(system.domain.scale)
        probes = np.array([np.zeros(n), *-steps, *steps, *(a + b for a, b in itertools.product(steps, steps))])
        rows = np.tile(system.points(probes), (1 if system.discrete else 17, 1, 1))
        rows[:, :, system.clock.data] = np.linspace(1, 0, len(rows))[:, None]
        values = np.hstack([tape(own) for own in rows]).T
        origin, back, ahead, pairs = np.split(values, [1, 1 + n, 1 + 2 * n], axis=1)
        matrices = (pairs.reshape(-1, n, n) - ahead[:, None] - ahead[..., None] + origin[..., None]) / 2
        inverses, slopes = np.linalg.pinv(matrices), (ahead - back) / 2
        centres = -np.einsum("kij,kj->ki", inverses, slopes) / 2
        self.least = origin[:, 0] + np.einsum("ki,ki->k", slopes, centres) / 2
        self.centres, self.inverses = centres * system.domain.scale, steps @ inverses @ steps

    def box(self, level: float) -> np.ndarray:
        """The least box that holds their level sets."""
        reach = np.sqrt((level - self.least).clip(0)[:, None] * np.diagonal(self.inverses, axis1=1, axis2=2))
        return np.array([(self.centres - reach).min(axis=0), (self.centres + reach).max(axis=0)])

    def rays(self) -> np.ndarray:
        """The directions in which they reach farthest, along each state and in all."""
        rays = np.vstack([*self.inverses, np.linalg.eigh(self.inverses)[1][..., -1]])
        return np.vstack([rays, -rays])[:: 1 + len(rays) // SAMPLES]


def _rows(law: LevelLaw, y: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Full rows, with the parameters and the clock mostly at the ends of their ranges."""
    system = law.question.system
    low, high = system.box[:, system.n :].copy()
    low[system.clock.data - system.n] = 0
    return np.hstack([y, low + (high - low) * random.uniform(-1, 2, (len(y), len(low))).clip(0, 1)])


def _on_edge(law: LevelLaw, rays: np.ndarray) -> np.ndarray:
    domain = law.question.system.domain
    if domain.radius is not None:
        return domain.box.mean(axis=0) + rays * (domain.scale[0] / np.linalg.norm(rays, axis=1))[:, None]
    return rays * np.nanmin(np.abs(np.where(rays > 0, domain.box[1], domain.box[0]) / rays), axis=1)[:, None]


def _band(law: LevelLaw, rows: np.ndarray, edge: np.ndarray) -> tuple[float, float] | None:
    """The inner level and the level. A sample that fails must be wholly under the first, or over the second."""
    highest, spans = float(np.nanmin(Tape(law.values)(rows), axis=1).max() * 1.5), [np.zeros((0, 2))]
    for kind, name, _, value, other, where, choices in dict.fromkeys(d._replace(mode="") for d in law.demands()):
        points = edge if name == "edge" else rows
        if where.face:
            state, side = where.face
            points = points[np.isclose(points[:, state], law.question.system.domain.box[side, state], 1e-9, 0)]
        values = Tape([value, *(choices or [other])])(points[satisfied((where.atoms,), points)])
        now, then = values[:, 0], values[:, 1:].min(axis=1)
        if kind is Kind.MISSES:
            highest = min(highest, np.nanmin(now, initial=np.inf))
        elif kind is not Kind.SETTLES:
            after = then if kind is Kind.LOWERS else now
            spans.append(np.c_[now, np.nan_to_num(after, nan=np.inf)][~(then < (now if kind is Kind.LOWERS else 0))])
    failures = np.vstack(spans)
    failures = failures[(failures[:, 0] < highest) & ((failures[:, 0] > 0) | (not law.rests))]
    failures = failures[failures[:, 0].argsort()]
    inners = np.maximum.accumulate(np.r_[0.0 if law.rests else 1e-12 * highest, failures[:, 1]])
    levels = np.r_[failures[:, 0], highest]
    widths = np.where(levels > 1e-7 * highest, levels / inners, 0)
    best = int(np.nan_to_num(widths).argmax())
    return (float(inners[best]), float(levels[best])) if widths[best] > NARROWEST else None


def levelled(law: LevelLaw, session: Session, random: np.random.Generator, budget: int) -> LevelLaw | None:
    """The law with levels at which it is proved, if some were found within about `budget` boxes."""
    domain, shapes = law.question.system.domain, Ellipsoids(law)
    y = domain.sample(SAMPLES, random)
    edge = _rows(law, _on_edge(law, np.vstack([y[:1000], shapes.rays()])), random)
    shrunk = y * 10 ** random.uniform(-5, 0, (SAMPLES, 1))
    rows = np.vstack([_rows(law, np.vstack([y, shrunk, 0 * y[:20]]), random), edge])
    for attempt in range(ROUNDS):
        margin = 1 + 0.01 * 1.6**attempt
        if not (band := _band(law, rows, edge)) or band[0] * margin >= band[1] / margin:
            return None
        inner, level = band[0] * margin, band[1] / margin
        box = tuple(map(tuple, shapes.box(inner * margin).tolist())) if inner else None
        trial = replace(law, level=level, inner=inner, box=box)  # type: ignore[arg-type]
        before = session.prover.boxes
        if not (failures := session.prove("the law", trial, trial.obligations(), budget)):
            return trial
        if (budget := budget - (session.prover.boxes - before)) <= 0:
            return None
        if any(failure.obligation.condition in ("initial", "homogeneity") for failure in failures):
            return None  # a lower level would hold still less of `initial`
        rows = np.vstack([rows, *(failure.points for failure in failures)])
        edge = np.vstack([edge, *(failure.points for failure in failures if failure.obligation.condition == "edge")])
    return None
