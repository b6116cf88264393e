"""Looking for a witness, the cheap kinds first."""

import functools
import itertools
from collections.abc import Callable, Iterator
from enum import Enum, auto
from fractions import Fraction

import numpy as np

from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.taylor.tape import bounds
from lyapswitch.falsification.confirm.kinds import confirmed, held
from lyapswitch.falsification.confirm.safety import instability_refutes
from lyapswitch.falsification.confirm.tangent import Tangent
from lyapswitch.falsification.confirm.witness_data import Claim
from lyapswitch.falsification.description import OBSERVATIONS
from lyapswitch.falsification.rate_witness import varying_witness
from lyapswitch.falsification.search import closed_orbits, conic_cycles, products, single_modes
from lyapswitch.falsification.search.effort import Effort
from lyapswitch.falsification.search.fixed_points import fixed_points
from lyapswitch.falsification.witness import Observation, Witness
from lyapswitch.simulation.jacobians import linearised

MAX_UNPROVED = 4  # closed orbits or escapes whose proof may fail before no more are tried, as each takes time
MORE_TRIES = 6  # of an exhaustive search, over a thorough one
MANY_STATES = 32  # above which only the linearisations are searched
Search = Callable[[Tangent, Effort], Iterator[Claim]]
LOCAL: tuple[Search, ...] = (single_modes.linearisations, single_modes.suspects, products.cycles, conic_cycles.conic)
DISTANT: tuple[Search, ...] = (fixed_points, closed_orbits.single, closed_orbits.switched)


class Depth(Enum):
    LINEARISATIONS = auto()
    NO_ORBITS = auto()
    THOROUGH = auto()
    EXHAUSTIVE = auto()


def find_witness(
    problem: Problem, depth: Depth, *, seed: int, deadline: float, observations: list[Observation] | None = None
) -> Witness | None:
    """A confirmed witness, or None, which proves nothing. `deadline` is a reading of `time.monotonic`.

    What simulation shows and no proof confirms is added to `observations`. The problem's terms must be defined
    where they are used.
    """
    if (part := problem.question.system.projection) and not part.exact:
        return None  # the smaller system has motions that the problem has not, or more of it must converge
    if not instability_refutes(problem.question):
        return None
    exhaustive = depth is Depth.EXHAUSTIVE
    effort = Effort(np.random.default_rng(seed), deadline, MORE_TRIES if exhaustive else 1)
    settings, unproved = _settings(problem, effort.random), 0

    @functools.cache
    def fixed(row: int) -> tuple[dict[str, str], Tangent]:
        parameters = exact_values(problem, settings[row])
        return parameters, held(problem, parameters)

    with np.errstate(all="ignore"):
        rates = single_modes.rates(linearised(problem.question.system, settings), problem.system.discrete).max(axis=1)
        worst = np.argsort(-rates).tolist()
        if depth is not Depth.LINEARISATIONS:
            distant = DISTANT[:1] if depth is Depth.NO_ORBITS else DISTANT
            searches = LOCAL if fixed(worst[0])[1].question.regional else LOCAL + distant
            searches = searches if problem.system.n <= MANY_STATES else (single_modes.linearisations, products.cycles)
            rows = list(dict.fromkeys([worst[0], *range(len(settings))]))[: 9 if exhaustive else 3]
        else:
            searches, rows = LOCAL[:1], [row for row in worst[:3] if rates[row] > 0]
        for search, row in itertools.product(searches, rows):
            parameters, tangent = fixed(row)
            if effort.over:
                return None
            for claim in search(tangent, effort):
                seen = claim.kind in OBSERVATIONS  # the searches propose these only if they hold in simulation
                if not (seen and unproved >= MAX_UNPROVED) and confirmed(tangent, claim):
                    return Witness(problem, claim, parameters)
                unproved += seen
                if seen and observations is not None:
                    observations.append(Observation(problem, claim, parameters))
                if effort.over:
                    return None
        varies = depth is Depth.THOROUGH and problem.system.parameters and problem.system.n <= MANY_STATES
        return varying_witness(problem) if varies else None


def _settings(problem: Problem, random: np.random.Generator) -> np.ndarray:
    """Rows of values for the parameters that have a range: corners, the middle, and some between."""
    count = len(problem.system.parameters)
    if not count:
        return np.zeros((1, 0))
    corners = list(itertools.product((0.0, 1.0), repeat=count)) if count <= 5 else random.integers(2, size=(32, count))
    between = (random.permuted(np.tile(np.arange(1, 32), (count, 1)), axis=1) / 32).T
    low, high = problem.question.system.box[:, problem.system.n : problem.system.n + count]
    return low + (high - low) * np.vstack([corners, np.full((1, count), 0.5), between])


def exact_values(problem: Problem, values: np.ndarray) -> dict[str, str]:
    """Short numbers next to those values, and surely within the ranges."""
    texts = {}
    for (name, (low, high)), value in zip(problem.system.parameters.items(), values.tolist(), strict=True):
        least = Fraction(bounds(low)[1]) if low.rational is None else low.rational
        most = Fraction(bounds(high)[0]) if high.rational is None else high.rational
        short = f"{value:.12g}" if abs(value) > (most - least) * 1e-12 else "0"
        texts[name] = short if least <= Fraction(short) <= most else str(min(max(Fraction(short), least), most))
    return texts
