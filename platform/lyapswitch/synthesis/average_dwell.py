"""A guess at the rate of decay that pays for the switches under an average dwell time. It proves nothing."""

import functools
import warnings

import numpy as np
from scipy import linalg

from lyapswitch.core.expressions.calculus import jacobian
from lyapswitch.core.taylor.tape import Tape, approximate
from lyapswitch.synthesis.linearisation import Linearisation

SHARES = np.concatenate([np.geomspace(1e-3, 0.5, 20), 1 - np.geomspace(0.4, 0.01, 12)])  # of the slowest mode's rate
SPARE = 1.5  # how many times over the decay should pay for the switches


@functools.lru_cache(maxsize=1)
def decay_rate(linearisation: Linearisation) -> float:
    """A λ for which norms that fall as exp(−λt) in each mode grow by less than exp(λT) at a switch.

    The least λ that does so with room to spare is best, since a burst then costs the region least.
    """
    system, basis = linearisation.system, linearisation.basis()
    assert system.average is not None
    n, time, inverse = system.n, approximate(system.average.time), np.linalg.inv(basis)
    fields = {name: basis @ matrix @ inverse for name, matrix in linearisation.jacobians.items()}
    slowest = min(-np.linalg.eigvals(matrix).real.max() for matrix in fields.values())
    if not slowest > 1e-9 / time:
        return 0.0
    origin, jumps = system.points(np.zeros((1, n))), []
    for switch in system.switches:
        slopes = np.nan_to_num(Tape(jacobian(switch.reset or system.y, n))(origin)).reshape(n, n)
        jumps.append((switch.source, switch.target, basis @ slopes @ inverse))

    def time_needed(rate: float) -> float:
        norms = {k: linalg.solve_continuous_lyapunov(a.T + rate * np.eye(n), -np.eye(n)) for k, a in fields.items()}
        norms = {name: p / np.exp(np.linalg.slogdet(p)[1] / n) for name, p in norms.items()}
        growth = max(np.linalg.eigvals(np.linalg.solve(norms[i], r.T @ norms[j] @ r)).real.max() for i, j, r in jumps)
        return float(np.log(max(growth, 1.0)) / (2 * rate))

    with warnings.catch_warnings(action="ignore"):  # of a mode that is all but neutral at that rate
        needed = np.array([time_needed(share * slowest) for share in SHARES])
    return float(slowest * SHARES[np.argmax(needed <= max(time / SPARE, needed.min()))])
