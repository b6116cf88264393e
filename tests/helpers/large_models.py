"""Systems of many states, built round small ones whose answers are known."""

import json

import numpy as np
from scipy import linalg

import lyapswitch as ls
from lyapswitch.checking.certificate import Certificate
from lyapswitch.core.expressions.graph import number, substitute

N = 34  # past what boxes are tried on


NAMES = [f"x{i}" for i in range(N)]


TURN = np.linalg.qr(np.random.default_rng(0).standard_normal((N, N)))[0]


def certify(problem):
    return ls.certify(problem, workers=0, timeout=120)


def dense(block, rest=-1.0):
    """The block beside plainly stable states, in coordinates that mix them all."""
    return TURN @ linalg.block_diag(block, rest * np.eye(N - len(block))) @ TURN.T


def ring(row, n=N, **keys):
    """Each state has that rate, in which `me` is itself and `next` its neighbour."""
    names = [f"x{i}" for i in range(n)]
    rows = [row.replace("me", names[i]).replace("next", names[(i + 1) % n]) for i in range(n)]
    domain = {"box": {name: [-2, 2] for name in names}}
    return ls.Problem(**{"states": names, "domain": domain, "modes": {"m": {"dynamics": rows}}} | keys)


def reloaded(certificate, folder, change=lambda data: None):
    data = json.loads(certificate.to_json())
    change(data)
    (folder / "certificate.json").write_text(json.dumps(data))
    return Certificate.load(folder)


def assert_motions_converge(certificate, duration, **options):
    problem, random = certificate.problem, np.random.default_rng(0)
    mode = next(iter(problem.modes))
    for seed, ray in enumerate(random.choice([-1.0, 1.0], (3, len(problem.states)))):
        start = 0.999 * ray * np.sqrt(certificate.level / certificate.value(mode, ray))
        assert certificate.contains(mode, [start, 1.01 * start]).tolist() == [True, False]
        run = ls.simulate(problem, start, mode, duration=duration, seed=seed, dwell=certificate.dwell, **options)
        assert problem.system.domain.contains(run.states).all()
        assert np.abs(run.states[-1]).max() < 0.05 * np.abs(start).max()


def exactly(exprs, point):
    return [expr.rational for expr in substitute(exprs, dict(enumerate(map(number, point))))]
