"""The dReal engine, against the real solver."""

import os
import signal
import threading
import time
from dataclasses import replace
from fractions import Fraction

import numpy as np
import psutil
import pytest

import lyapswitch as ls
from lyapswitch.backends import dreal
from lyapswitch.backends.dreal_terms import script
from lyapswitch.core.deadline import OutOfTimeError
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import ONE, PI, ZERO, Op, affine, apply, number, unknown, variable
from lyapswitch.core.functions.network import Network
from lyapswitch.core.proof.coverage import Query, Search, roots, weigh
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.distributed.dispatch import Dispatcher

pytestmark = pytest.mark.usefixtures("needs_dreal")

x, y, z = map(variable, range(3))
TINY = Fraction(1, 10**30)


def query(quantity, *atoms, low=-1.0, high=1.0):
    return Query(quantity, atoms, np.array([[np.broadcast_to(low, 3), np.broadcast_to(high, 3)]], float))


def searched(question, **settings):
    search = Search(question)
    with Dispatcher("dreal", **{"workers": 0} | settings) as dispatcher:
        dispatcher.advance(search, 1 << 60)
    return search


def outcome(question):
    search = searched(question)
    return "proved" if search.proved else "violated" if search.findings[0].sure else "unsure"


def endless():
    """True, but plain intervals need some 10^27 boxes to see it."""
    angle = x + 2 * y + 3 * z
    return query(apply(Op.SIN, angle) ** 2 + apply(Op.COS, angle) ** 2 - 1 - Fraction(1, 10**9))


def solvers():
    return [child for child in psutil.Process().children(recursive=True) if "dreal_server" in str(child.cmdline())]


def scale(weight, term, bias=0.0):
    return affine(np.array([weight]), [term], bias)


@pytest.mark.parametrize(
    "question",
    [
        pytest.param(query(x - Fraction(1, 10), low=0.1, high=0.1), id="a tenth is under its double"),
        pytest.param(query(Fraction(3, 10) - x, low=0.3, high=0.3), id="three tenths are over their double"),
        pytest.param(query(PI - x, low=np.pi, high=np.pi), id="pi"),
        pytest.param(query(scale(0.1, scale(0.3, x)) - Fraction(0.1) * Fraction(0.3), low=1), id="weights multiplied"),
        pytest.param(query(-scale(0.1, scale(0.1, x)) + Fraction(0.1) ** 2, low=1), id="weights multiplied, negated"),
        pytest.param(query(scale(1e17, x) + x - scale(1e17, x) - 1, low=1), id="like terms"),
        pytest.param(query(scale(1.0, x, 1e17) + 1 - scale(1.0, y, 1e17), low=0, high=0), id="constants added"),
        pytest.param(query(apply(Op.LOG, x) - 5), id="log"),
        pytest.param(query(apply(Op.LOG, x) - 5, high=-0.5), id="log undefined throughout"),
        pytest.param(query(-1 - (ONE / x) ** 2), id="division"),
        pytest.param(query(x * (ONE / x) - 2), id="division that cancels"),
        pytest.param(query(ONE, Atom(apply(Op.LOG, x) + 5), high=-0.5), id="atom undefined"),
        pytest.param(query(-(x ** Fraction(-1, 3)) - 1), id="negative power"),
        pytest.param(query(Fraction(1, 10) - x ** Fraction(1, 2), high=-0.5), id="root of a negative is zero"),
        pytest.param(query(-(x ** Fraction(1, 1000)), high=-0.5), id="power of a negative is zero"),
        pytest.param(query(unknown() - unknown() - Fraction(9, 10)), id="two unknowns"),
        pytest.param(query(unknown() * x - unknown() * x - Fraction(9, 10)), id="two unknown factors"),
        pytest.param(query(ZERO), id="zero"),
        pytest.param(query(number(TINY**20)), id="underflow"),
        pytest.param(query(x * x * TINY**-20 - 1), id="overflow"),
    ],
)
def test_a_false_query_is_never_proved(question):
    assert outcome(question) != "proved"


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        (query(-ONE), "proved"),
        (query(ONE), "violated"),
        (query(PI - Fraction(22, 7)), "proved"),
        (query(ONE, Atom(ONE - PI / 4)), "proved"),
        (query(x * y - 1, low=0.5, high=0.5), "proved"),
        (query(x * y - Fraction(1, 5), low=0.5, high=0.5), "violated"),
        (query(apply(Op.LOG, x), Atom(Fraction(1, 4) - x), high=0.9), "proved"),
        (query(x ** Fraction(1, 3) + y ** Fraction(3, 2) - Fraction(201, 100)), "proved"),
        (query(unknown() * x - Fraction(11, 10)), "proved"),
        (query(x + y - Fraction(142, 100), Atom(x * x + y * y - 1, "==")), "proved"),
        (query(x + y - Fraction(141, 100), Atom(x * x + y * y - 1, "==")), "violated"),
        (query((x * x - x - Fraction(1, 10)) / 10**7, low=0), "proved"),
        (query(x * x - x + Fraction(1, 4), low=0.6, high=0.7), "violated"),
        (query(-((x - Fraction(1, 3)) ** 2)), "unsure"),
    ],
)
def test_outcomes(question, expected):
    assert outcome(question) == expected


def test_delta_is_tightened_when_a_point_violates_nothing():
    question = query((x - x * x + y - y * y - Fraction(51, 100)) / 10**5)
    assert searched(question).proved
    assert dreal._tasks[question].tightenings > 0


def test_random_expressions_keep_their_value():
    """At a point, dReal must put the expression between two numbers that lie just either side of its value."""
    random = np.random.default_rng(0)
    unary = [Op.TANH, Op.SECH2, Op.SIN, Op.COS, Op.ABS]
    for _ in range(25):
        pool = [x, y, z, PI]
        for _ in range(12):
            a, b = (pool[i] for i in random.integers(len(pool), size=2))
            ratio = Fraction(int(random.integers(-9, 10)), int(random.integers(1, 8)))
            choices = [a * b, a - b, ratio * a + b, affine(random.normal(size=2), [a, b]), a / (b * b + 1)]
            choices += [apply(unary[random.integers(5)], a), (a * a + 1) ** (ratio / 4), apply(Op.LOG, a * a + 1)]
            pool.append(choices[random.integers(len(choices))])
        expr, point = pool[-1] + pool[-2] * pool[-3], random.uniform(-1, 1, 3)
        value = Fraction(Tape([expr])(point[None]).item())
        gap = (1 + abs(value)) / 10**8
        assert outcome(query((expr - value) ** 2 - gap**2, low=point, high=point)) == "proved"
        assert outcome(query(expr - value + gap, low=point, high=point)) == "violated"


def test_a_deep_gradient_is_regrouped_and_keeps_its_value():
    random = np.random.default_rng(1)
    weights = [random.normal(size=shape) for shape in [(12, 2), (12, 12), (1, 12)]]
    rate = Network(weights, [random.normal(size=len(w)) for w in weights], 2).rate((x, y, ONE), (y, -x, ZERO))
    question, tanhs = script(query(rate)), {}
    for index, (kind, *data) in question.rows.items():
        parts = (
            [row for _, row in data[1]] if kind == "sum" else [row for row, _ in data[0]] if kind == "product" else []
        )
        tanhs[index] = 1 + tanhs[data[0]] if kind == "tanh" else sum(tanhs[row] for row in parts)
    assert tanhs[question.questions[0][-1][0]] <= 2 * 12 * (1 + 2 * 12)
    point = random.uniform(-1, 1, 3)
    value = Fraction(Tape([rate])(point[None]).item())
    assert outcome(query((rate - value) ** 2 - Fraction(1, 10**18), low=point, high=point)) == "proved"


def test_a_term_too_large_to_write_out_is_unsure():
    term = x
    for _ in range(40):
        term = apply(Op.SIN, term) * apply(Op.COS, term)
    assert outcome(query(term - 2)) == "unsure"


def test_an_unfinished_solve_is_suspended_and_continued_by_the_next_engine():
    dreal._server.close()
    question, seen = endless(), set()
    dreal.DrealEngine(question)._task.tightenings = len(dreal.DELTAS) - 1
    for _ in range(3):
        answer = dreal.DrealEngine(question).explore(roots(question), 0.05, 1 << 60)
        assert (answer.closed, answer.findings, answer.remaining.tolist()) == (0, [], roots(question).tolist())
        seen |= {process.pid for process in solvers()}
    assert len(seen) == 2  # the server, and one solve


def test_a_slow_part_of_a_shared_search_is_cut_up_with_its_weight_kept(monkeypatch):
    monkeypatch.setattr(dreal, "PART_SECONDS", 0.02)
    question = endless()
    engine, part = dreal.DrealEngine(question), roots(question)
    engine._task.tightenings, part[:, -2] = len(dreal.DELTAS) - 1, 3
    answer = engine.explore(part, 0.0, 1)
    assert len(answer.remaining) == 4
    assert weigh(answer.remaining) == weigh(part)
    assert np.prod(answer.remaining[:, 3:6] - answer.remaining[:, :3], axis=1).sum() == 8


def test_the_deadline_ends_a_solve_that_would_never_end():
    with pytest.raises(OutOfTimeError):
        searched(endless(), deadline=time.monotonic() + 0.5)


def test_ctrl_c_ends_the_solver_and_the_next_query_gets_its_own_answer():
    question = endless()
    engine = dreal.DrealEngine(question)
    engine._task.tightenings = len(dreal.DELTAS) - 1
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
            engine.explore(roots(question), 600.0, 1 << 60)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not solvers()
    assert outcome(query(x)) == "violated"


def test_a_solve_that_dies_proves_nothing():
    dreal._server.close()
    question = endless()
    engine = dreal.DrealEngine(question)
    engine._task.tightenings = len(dreal.DELTAS) - 1
    engine.explore(roots(question), 0.05, 1 << 60)
    (solve,) = [process for process in solvers() if process.ppid() != os.getpid()]
    solve.kill()
    answer = engine.explore(roots(question), 5.0, 1 << 60)
    assert answer.closed == 0
    assert [finding.sure for finding in answer.findings] == [False]


def test_actors_share_a_search(local_ray):
    for level, holds in [(Fraction(76, 100), True), (Fraction(74, 100), False)]:
        search = Search(query(x - x * x + y - y * y + z - z * z - level))
        with Dispatcher("dreal", workers=2) as dispatcher:
            dispatcher.advance(search, 1 << 60)
        assert dispatcher.counts.chunks > 0
        assert (search.proved, any(finding.sure for finding in search.findings)) == (holds, not holds)


@pytest.mark.parametrize("time_kind", ["continuous", "discrete"])
def test_the_verifiers_agree_on_perturbed_expressions(time_kind):
    dynamics = {"a": "-a + b", "b": "-sin(a) - b"} if time_kind == "continuous" else {"a": "b/2", "b": "0.7*tanh(a)"}
    modes = {"one": {"dynamics": dynamics}, "two": {"A": [[-0.6, 0.1], [-0.1, -0.6]]}}
    switching = [{"from": "one", "to": "two", "when": "a >= 0.6"}]
    problem = ls.Problem(
        states=["a", "b"], time=time_kind, domain={"ball": 1}, exclude=0.3, modes=modes, switching=switching
    )
    random, verdicts = np.random.default_rng(2), []
    for size in np.linspace(0.02, 0.9, 12):
        candidates = {
            mode: "{:.4f}*a^2 + {:.4f}*b^2 + {:.4f}*a*b + {:.4f}*(1 - cos(a + b))".format(
                *(factor * (np.array([1, 1, 0, 0]) + size * random.normal(size=4)))
            )
            for mode, factor in [("one", 1.0), ("two", 0.7)]
        }
        verdicts.append([ls.verify(problem, candidates, verifier=v, workers=0).verdict for v in ("native", "dreal")])
    assert all(ours == theirs for ours, theirs in verdicts)
    assert {ours for ours, _ in verdicts} == {"holds", "refuted"}


def test_the_verifiers_agree_on_perturbed_networks():
    import torch

    modes = {"only": {"dynamics": {"a": "-a + b", "b": "-sin(a) - b"}}}
    problem = ls.Problem(states=["a", "b"], domain={"ball": 1}, exclude=0.4, modes=modes)
    random, verdicts = np.random.default_rng(3), []
    for size in np.linspace(0.0, 0.25, 12):
        network = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
        bowl = ([[1, 0], [-1, 0], [0, 1], [0, -1]], [-0.8] * 4, [[1] * 4], [0])
        for parameter, start in zip(network.parameters(), bowl, strict=True):
            parameter.data = torch.tensor(start + size * random.normal(size=np.shape(start)))
        verdicts.append([ls.verify(problem, {"only": network}, verifier=v, workers=0) for v in ("native", "dreal")])
        for found in verdicts[-1][1].counterexamples:
            point = torch.tensor(found.point, requires_grad=True)
            value = network(point) - network(0 * point.detach())
            (a, b), (slope,) = found.point, torch.autograd.grad(value, point)
            rate = slope.numpy() @ [-a + b, -np.sin(a) - b]
            assert (-value.item() if found.condition == "positive" else rate) > -1e-12
    assert all(ours.verdict == theirs.verdict for ours, theirs in verdicts)
    assert {ours.verdict for ours, _ in verdicts} == {"holds", "refuted"}


PLANE = {"states": ["a", "b"], "domain": {"ball": 1}, "exclude": 0.2}
FAST, SLOW = {"A": [[-2, 1], [-1, -2]]}, {"dynamics": {"a": "-a + 0.3*b", "b": "-0.3*sin(a) - b"}}
KINDS = {
    "guards": {
        "modes": {"fast": FAST, "slow": SLOW},
        "switching": [
            {"from": "fast", "to": "slow", "when": "a == 0.5"},
            {"from": "slow", "to": "fast", "when": "a < 0"},
        ],
    },
    "where": {
        "modes": {"fast": FAST | {"where": "a <= 0"}, "slow": SLOW | {"where": "a >= 0"}},
        "switching": "arbitrary",
    },
    "dwell": {
        "time": "discrete",
        "modes": {"up": {"A": [[0, 1.2], [0.1, 0]]}, "down": {"A": [[0, 0.1], [1.2, 0]]}},
        "switching": "arbitrary",
        "dwell": 2,
    },
    "reset": {
        "modes": {"fast": FAST},
        "switching": [{"from": "fast", "to": "fast", "when": "a >= 0.3", "reset": {"a": "-a/2", "b": "b/2"}}],
    },
    "ranges": {"parameters": {"k": [1, 2]}, "modes": {"only": {"dynamics": {"a": "-k*a + b/2", "b": "-b/k"}}}},
    "region": {"goal": "region", "modes": {"only": {"dynamics": {"a": "-a + 2*a^3", "b": "-b"}}}},
    "clock": {
        "states": ["a"],
        "modes": {"only": {"dynamics": {"a": "-a"}}},
        "switching": [{"from": "only", "to": "only", "reset": {"a": "1.2*a"}}],
        "dwell": 1,
    },
}


@pytest.mark.parametrize("kind", KINDS)
def test_dreal_confirms_each_kind_of_certificate(kind):
    certificate = ls.certify(ls.Problem(**PLANE | KINDS[kind]), candidate="quadratic", workers=0).certificate
    assert certificate.check(verifier="dreal", workers=0, timeout=60).verdict == "certified"


def test_dreal_certifies_and_rejects_a_level_that_is_too_high():
    problem = ls.Problem(**PLANE, modes={"swinging": {"A": [[0, 4], [-1, -1]]}})  # some motions leave the ball
    certificate = ls.certify(problem, candidate="quadratic", verifier="dreal", workers=0).certificate
    assert certificate.check(workers=0).verdict == "certified"
    result = replace(certificate, level=certificate.level * 1.1).check(verifier="dreal", workers=0)
    assert (result.verdict, result.counterexamples[0].condition) == ("refuted", "edge")


SAFETY = {
    "avoid": {"initial": "a^2 + b^2 <= 0.1", "unsafe": "a >= 0.8"},
    "reach and remain": {"initial": "a^2 + b^2 <= 0.3", "target": "a^2 + b^2 <= 0.04", "remain": "abs(a) <= 0.5"},
}


@pytest.mark.parametrize("asked", SAFETY)
def test_dreal_confirms_a_certificate_of_safety_and_rejects_it_for_more_starts(asked, tmp_path):
    problem = ls.Problem(states=["a", "b"], domain={"ball": 1}, modes={"slow": SLOW}, **SAFETY[asked])
    certificate = ls.certify(problem, workers=0).certificate
    assert certificate.check(verifier="dreal", workers=0, timeout=60).verdict == "certified"
    (tmp_path / "wider.json").write_text(certificate.to_json().replace(SAFETY[asked]["initial"], "a^2 + b^2 <= 1"))
    wider = ls.Certificate.load(tmp_path / "wider.json")
    assert wider.check(verifier="dreal", workers=0, timeout=60).verdict == "refuted"


def test_erf_is_refused():
    with pytest.raises(ls.InputError, match="no erf"):
        searched(query(apply(Op.ERF, x) - 2))
