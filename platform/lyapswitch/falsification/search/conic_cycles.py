"""Looking for growth that depends on the direction of the state, in the tangent system."""

from collections.abc import Iterator

import numpy as np

from lyapswitch.core.expressions.formulas import ALWAYS
from lyapswitch.falsification.confirm.tangent import Tangent, floats
from lyapswitch.falsification.confirm.witness_data import Claim, Leg, written
from lyapswitch.falsification.search import escapes, exploration
from lyapswitch.falsification.search.effort import Effort
from lyapswitch.falsification.search.exploration import sliding_claims
from lyapswitch.simulation.charts import Atlas
from lyapswitch.simulation.trajectory import End


def conic(tangent: Tangent, effort: Effort) -> Iterator[Claim]:
    """Eigenvectors inside a mode's cone, and whatever grows in runs of the tangent system."""
    system, (limit_system, indices) = tangent.system, tangent.limit_system
    for name in [name for name in limit_system.modes if name in tangent.fields and name not in tangent.free_modes]:
        values, vectors = np.linalg.eig(floats(tangent.fields[name]))
        for value, vector in zip(values, vectors.T.real, strict=True):
            if not value.imag and value.real > system.discrete:
                leg = Leg(name, 1.0 if system.discrete else float(0.1 / np.abs(values).max()))
                yield from (Claim("conic cycle", (leg,), written(sign * vector)) for sign in (1, -1))
    kinked = limit_system.modes.keys() - tangent.fields.keys()
    if not kinked and (system.dwell is None or all(condition == ALWAYS for condition in limit_system.formulas)):
        return
    starts = effort.random.standard_normal((8 * effort.scale, system.n)) * system.domain.scale
    suspects = []
    for run, end in exploration.explore(Atlas(limit_system), starts, effort):
        yield from escapes.cycles(tangent, run, indices)
        size = np.abs(run.y / system.domain.scale).max()
        if end in (End.LEFT_DOMAIN, End.LIMIT) and size > 0:
            yield from sliding_claims("sliding ray", run, indices, run.y / size)
            if size > 2:
                suspects.append((size, run.mode, run.y / size))
    for _, mode, y in sorted(suspects, key=lambda suspect: -suspect[0])[: max(effort.scale // 2, bool(kinked))]:
        yield from escapes.settled(tangent, mode, y)
        if effort.scale > 1 and escapes.observed(tangent, mode, y):
            yield Claim("escape", (Leg(mode),), written(y))
