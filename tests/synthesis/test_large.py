"""Systems of many states: either side of known limits, and against simulation."""

import dataclasses
import json
from fractions import Fraction

import numpy as np
import pytest
import z3
from scipy import linalg

import lyapswitch as ls
from lyapswitch.backends import smtlib
from lyapswitch.checking.certificate import Certificate
from lyapswitch.checking.kinds.large import CompositeCertificate, MatrixCertificate
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import number, substitute
from lyapswitch.core.model.lure import lure_form
from lyapswitch.core.questions.problem import EXAMPLES
from lyapswitch.core.taylor.tape import Tape

N = 34  # past what boxes are tried on
NAMES = [f"x{i}" for i in range(N)]
TURN = np.linalg.qr(np.random.default_rng(0).standard_normal((N, N)))[0]


def certify(problem):
    return ls.certify(problem, workers=0, timeout=120)


def dense(block, rest=-1.0):
    """The block beside plainly stable states, in coordinates that mix them all."""
    return TURN @ linalg.block_diag(block, rest * np.eye(N - len(block))) @ TURN.T


def linear(*blocks, rest=-1.0, **keys):
    modes = {f"m{k}": {"A": dense(block, rest)} for k, block in enumerate(blocks)}
    return ls.Problem(**{"states": NAMES, "domain": {"ball": 1}, "modes": modes, "switching": "arbitrary"} | keys)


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


@pytest.mark.parametrize("time", ["continuous", "discrete"])
def test_one_mode_either_side_of_neutral(time):
    turn, step = np.array([[0.6, 0.8], [-0.8, 0.6]]), time == "discrete"
    for rate, verdict in ((-1e-6, "certified"), (1e-6, "refuted")):
        block = turn * (1 + rate) if step else turn + (rate - 0.6) * np.eye(2)
        result = certify(linear(block, rest=0.5 if step else -1, time=time))
        assert result.verdict == verdict
        assert result.witness.replay() if result.witness else result.certificate.check().verdict == "certified"


def test_a_common_quadratic_either_side_of_its_limit():
    """[[-1, -a], [1/a, -1]] and the pure spiral have one exactly while a < 3 + √8."""
    for a, found in ((5.8, True), (5.86, False)):
        result = certify(linear([[-1, -1], [1, -1]], [[-1, -a], [1 / a, -1]]))
        assert (result.verdict == "certified") == found and result.verdict != "refuted"


def test_a_dwell_time_either_side_of_its_limit(tmp_path):
    """The pair is unstable below 2.7078, and quadratics prove 2.7508."""
    pair = [[0, 1], [-10, -1]], [[0, 1], [-0.1, -0.5]]
    certificate = certify(linear(*pair, dwell=2.8)).certificate
    assert_motions_converge(certificate, 120)
    assert reloaded(certificate, tmp_path).check().verdict == "certified"

    def hurry(data):
        data["dwell"], data["problem"]["dwell"] = 2.7, "2.7"

    assert reloaded(certificate, tmp_path, hurry).check().verdict != "certified"
    assert certify(linear(*pair, dwell=2.6)).verdict == "refuted"
    with pytest.raises(InputError, match="SMT-LIB has no term"):
        certificate.exported()


def embedded(block, n=10):
    return linalg.block_diag(block, -np.eye(n - len(block)))


def test_the_least_dwell_time_and_an_average_one():
    modes = {"a": {"A": embedded([[0, 1], [-10, -1]])}, "b": {"A": embedded([[0, 1], [-0.1, -0.5]])}}
    problem = ls.Problem(states=NAMES[:10], domain={"ball": 1}, modes=modes, switching="arbitrary", dwell="minimize")
    assert 2.7508 <= certify(problem).certificate.dwell < 2.8
    certificate = certify(problem.replace(dwell={"average": 12, "burst": 2})).certificate
    assert isinstance(certificate, MatrixCertificate)
    rushed = problem.replace(dwell={"average": 2.7, "burst": 2}).question
    assert MatrixCertificate.decode(rushed, certificate.encode()).check().verdict != "certified"


def test_sampled_feedback_either_side_of_its_longest_interval(tmp_path):
    """Sampled every 1.7294 s or less often, this loop is unstable."""
    mode = {"A": embedded([[0, 1, 0], [0, -0.1, 0.1], [0, 0, 0]]), "dwell": [0.5, 1.72]}
    switch = {"from": "hold", "to": "hold", "reset": {"x2": "-3.75*x0 - 11.5*x1"}}
    problem = ls.Problem(states=NAMES[:10], domain={"ball": 1}, modes={"hold": mode}, switching=[switch])
    certificate = certify(problem).certificate
    assert isinstance(certificate, MatrixCertificate)
    assert_motions_converge(certificate, 60)

    def linger(data):
        data["problem"]["modes"]["hold"]["dwell"][1] = "1.735"

    assert reloaded(certificate, tmp_path, linger).check().verdict != "certified"


def test_a_resonance_between_the_stays_of_a_grid_is_not_missed(tmp_path):
    """A half turn is undone by the reset, and a quarter turn is not; the ends of the range are half turns apart."""
    spin, switch = embedded([[0, 8 * np.pi], [-8 * np.pi, 0]]), {"from": "m", "to": "m"}
    switch["reset"] = {"x0": "0.9*x0 + 0.9*x1", "x1": "0.9*x1"}
    modes = {"m": {"A": spin, "dwell": [1, 1]}}
    certificate = certify(
        ls.Problem(states=NAMES[:10], domain={"ball": 1}, modes=modes, switching=[switch])
    ).certificate

    def widen(data):
        data["problem"]["modes"]["m"]["dwell"][1] = "2"

    assert reloaded(certificate, tmp_path, widen).check().verdict != "certified"


def test_dropped_steps_either_side_of_their_limit(tmp_path):
    modes = {"on": {"A": 0.5 * np.eye(10), "dwell": [1, 1]}, "off": {"A": 1.25 * np.eye(10), "dwell": [1, 3]}}
    problem = ls.Problem(states=NAMES[:10], time="discrete", domain={"ball": 1}, modes=modes, switching="arbitrary")
    certificate = certify(problem).certificate
    assert isinstance(certificate, MatrixCertificate)
    assert_motions_converge(certificate, 200)

    def drop_more(data):
        data["problem"]["modes"]["off"]["dwell"][1] = "4"

    assert reloaded(certificate, tmp_path, drop_more).check().verdict != "certified"


def test_the_lure_form_is_the_field():
    row = "-me + 2*sin(next - me + 1) - 2*sin(1) + k*me*next^2"
    row += " - sat(3*me - next, -1, 2) + pi*next + sin(me - next - 1) + sin(1)"
    system = ring(row, 5, parameters={"k": [1, 2]}).system
    lure = lure_form(system, system.modes["m"].field)
    points = np.random.default_rng(0).uniform(-2, 2, (50, 6))
    z, total = points[:, :5] @ lure.C.middle.T, points[:, :5] @ lure.A.middle.T
    for (function, ports), column in zip(lure.channels, lure.B.middle.T, strict=True):
        values, start = (Tape([function])(np.hstack([part, points[:, 5:]])) for part in (z[:, ports], 0 * z[:, ports]))
        total += (values - start) * column
    assert np.allclose(total, Tape(system.modes["m"].field)(points), atol=1e-12)


@pytest.mark.parametrize(
    ("row", "keys"),
    [
        ("-me + 0.6*tanh(next) + 0.1*me^3", {}),
        ("0.4*me + k*sin(next)", {"time": "discrete", "parameters": {"k": [-0.5, 0.5]}}),
    ],
)
def test_sectors(row, keys, tmp_path):
    certificate = ls.certify(ring(row, 14, **keys), candidate="quadratic", workers=0).certificate
    assert isinstance(certificate, MatrixCertificate) and reloaded(certificate, tmp_path).check().verdict == "certified"
    assert_motions_converge(certificate, 60, parameters="random")

    def narrow(data):
        data["sectors"]["m"]["spreads"][0] *= 0.9

    assert "'sector'" in reloaded(certificate, tmp_path, narrow).check().reason
    assert (
        reloaded(certificate, tmp_path, lambda data: data.update(level=1.01 * data["level"])).check().verdict
        != "certified"
    )


@pytest.mark.parametrize(("row", "time"), [("-me + next^2", "continuous"), ("0.5*me + 0.5*next^2", "discrete")])
def test_a_ring_is_proved_up_to_its_other_equilibrium(row, time, tmp_path):
    certificate = certify(ring(row, time=time, goal="region")).certificate
    assert isinstance(certificate, CompositeCertificate)
    assert certificate.contains("m", np.outer([0.9, 1.0], np.ones(N))).tolist() == [True, False]

    def enlarge(data):
        data["reaches"] = [1.1 * reach for reach in data["reaches"]]
        for function in data["functions"]:
            function["weights"][0] /= 1.1**2

    assert reloaded(certificate, tmp_path, enlarge).check().verdict == "refuted"
    assert reloaded(certificate, tmp_path, lambda data: data.update(level=1.5)).check().verdict == "refuted"
    assert (
        reloaded(certificate, tmp_path, lambda data: data["reaches"].__setitem__(3, 0.5)).check().verdict == "refuted"
    )


def exactly(exprs, point):
    return [expr.rational for expr in substitute(exprs, dict(enumerate(map(number, point))))]


@pytest.mark.parametrize("low", [-2, 0])
def test_the_greatest_function_falls_at_each_step_in_exact_arithmetic(low):
    """The corners and faces of the region are tried, where the subsystems' conditions are tightest."""
    names, random = [f"x{i}" for i in range(4)], np.random.default_rng(0)
    keys = {"time": "discrete", "goal": "region", "domain": {"box": dict.fromkeys(names, (low, 2))}}
    certificate = certify(
        ring("0.3*me + 0.4*next + 0.3*me*next", 4, subsystems=[[x] for x in names], **keys)
    ).certificate

    def highest(point):
        forms = zip(certificate.forms, point, strict=True)
        return max(Fraction(form.weights.item()) * (Fraction(form.basis.item()) * part) ** 2 for form, part in forms)

    ends = [Fraction(0.999999 / np.sqrt(certificate.value("m", axis)[0])) for axis in np.eye(4)[:, None]]
    assert min(ends) > 0.85  # another equilibrium is at 1
    for shares in [np.ones(4), *random.uniform(low, 2, (40, 4)).clip(-1, 1)]:
        point = [end * Fraction(share) for end, share in zip(ends, shares, strict=True)]
        image = exactly(certificate.system.modes["m"].field, point)
        assert highest(image) < highest(point) <= 1 and min(image) >= low


@pytest.mark.parametrize(("sign", "reproduction"), [(1, 0.99), (-1, 0.99), (1, 1.01)])
def test_an_epidemic_either_side_of_its_threshold(sign, reproduction, tmp_path):
    """Its equilibrium is a corner of the box, and beyond the box it would blow up."""
    domain = {"box": dict.fromkeys(NAMES, sorted([0, sign]))}
    result = certify(ring(f"{reproduction}*(1 - ({sign})*me)*next - me", domain=domain))
    assert result.verdict == ("certified" if reproduction < 1 else "refuted")
    if reproduction < 1:
        certificate = reloaded(result.certificate, tmp_path)
        assert certificate.check().verdict == "certified" and 0.8 < certificate.share < 1
        assert certificate.contains("m", sign * np.outer([0.9, -0.01], np.ones(N))).tolist() == [True, False]
        assert 0 in certificate.extent["x0"]


@pytest.mark.parametrize(("row", "time"), [("-me - 0.1*next", "continuous"), ("0.5*me - 0.1*next", "discrete")])
def test_a_side_through_the_equilibrium_must_not_be_crossed(row, time):
    result = certify(ring(row, time=time, domain={"box": dict.fromkeys(NAMES, (0, 1))}))
    assert result.verdict == "undecided" and "cross that side" in result.reason


def test_a_signal_that_may_have_either_sign_is_not_taken_to_keep_one():
    """The first state rises wherever x2 exceeds x1 by a quarter."""
    rows = ["-x0 + 4*x0*(x2 - x1)", "-x1", "-x2"]
    keys = {
        "domain": {"box": dict.fromkeys(NAMES[:3], (0, 1))},
        "subsystems": [[x] for x in NAMES[:3]],
        "goal": "region",
    }
    certificate = certify(ring("-me", 3, **keys).replace(modes={"m": {"dynamics": rows}})).certificate
    assert 0.1 < certificate.reaches[2] < 0.25


@pytest.mark.parametrize(
    ("rows", "time", "least"),
    [
        (["1", *(f"sqrt(1 + x{i})" for i in range(N))], "continuous", 0.6),
        (["0", *(f"min(0.6*x{i}, 0.3 - 0.2*x{i + 1})" for i in range(N - 1)), f"0.6*x{N - 1}"], "discrete", 0.25),
    ],
)
def test_a_long_cascade_that_loses_nothing_keeps_a_wide_region(rows, time, least):
    """Pools in a canal, and the cells of a road that may congest. Each row is what flows into a cell."""
    rows = [f"{a} - {b} + {int(time == 'discrete')}*{x}" for a, b, x in zip(rows, rows[1:], NAMES, strict=False)]
    keys = {"time": time, "goal": "region", "domain": {"box": dict.fromkeys(NAMES, (-0.8, 0.8))}}
    problem = ring("-me", **keys).replace(modes={"m": {"dynamics": rows}}, subsystems=[[x] for x in NAMES])
    assert certify(problem).certificate.reaches.min() > least


def test_a_switched_network_and_its_split():
    def rows(gain):
        pairs = [(f"v{i}", f"-sin(p{i}) - v{i} + {gain}*p{(i + 1) % 5}*v{i}") for i in range(5)]
        return {"dynamics": [row for pair in pairs for row in pair]}

    states = [f"{letter}{i}" for i in range(5) for letter in "pv"]
    domain, modes = {"box": {name: [-2, 2] for name in states}}, {"a": rows(0.3), "b": rows(-0.3)}
    problem = ls.Problem(states=states, domain=domain, modes=modes, switching="arbitrary")
    certificate = certify(problem).certificate
    assert list(certificate.slices) == [(f"p{i}", f"v{i}") for i in range(5)]
    assert_motions_converge(certificate, 30)
    x = np.random.default_rng(0).uniform(-2, 2, (100_000, 10))
    assert certificate.contains("a", x).mean() == pytest.approx(certificate.share, rel=0.15)
    assert np.allclose(certificate.function("a")(x[:9]), certificate.value("a", x[:9]))
    with pytest.raises(InputError, match="'v4' is missing"):
        problem.replace(subsystems=[[name] for name in states[:-1]])
    with pytest.raises(InputError, match="given twice"):
        problem.replace(subsystems=[[name] for name in [*states, "p0"]])


def test_a_given_split_is_used_and_exported():
    certificate = certify(ring("-me + next^2", 3, goal="region", subsystems=[["x2"], ["x0"], ["x1"]])).certificate
    assert list(certificate.slices) == [("x2",), ("x0",), ("x1",)]
    for script in smtlib.export(certificate.system, certificate.exported(), "ring").split("(reset)"):
        solver = z3.Solver()
        solver.from_string(script)
        assert solver.check() == z3.unsat


def test_the_cascade_example_and_its_picture():
    result = certify(ls.load(EXAMPLES / "large/cascade10.yaml"))
    assert result.certificate.share > 0.5 and result.plot().axes
    assert_motions_converge(result.certificate, 10)


def test_another_equilibrium_refutes_convergence_from_the_whole_domain():
    result = certify(ring("-me + next^2", 3, subsystems=[["x0"], ["x1"], ["x2"]]))
    assert result.verdict == "refuted" and "goal: region" in result.reason


def test_a_share_too_small_for_a_double_is_still_told():
    states = [f"x{i}" for i in range(600)]
    domain, modes = {"box": {x: [-1, 1] for x in states}}, {"m": {"dynamics": [f"-{x}" for x in states]}}
    result = certify(ls.Problem(states=states, domain=domain, modes=modes))
    assert result.certificate.share == 0 and "covers about 1e-644% of" in result.summary()


def test_what_structure_cannot_do_is_said():
    result = certify(ring("-me + d", parameters={"d": [-10, 10]}))
    assert result.verdict == "undecided" and "try narrower ranges" in result.reason
    with pytest.raises(InputError, match="past 32 states"):
        ls.certify(ring("-me"), candidate="neural")


@pytest.mark.parametrize(("least", "safe"), [(0, False), (1, True)])
def test_a_first_stay_of_no_steps_may_end_in_a_reset(least, safe):
    """With no step before it, the reset and the next step take x0 = 0.2 to 1.8, outside the domain."""
    modes = {"a": {"A": 0.01 * np.eye(N), "dwell": [least, 3]}, "b": {"A": 0.9 * np.eye(N)}}
    switching = [{"from": "a", "to": "b", "reset": {x: f"10*{x}" for x in NAMES}}]
    certificate = certify(linear(time="discrete", modes=modes, switching=switching)).certificate
    assert certificate.contains("a", np.outer([0.05, 0.2], np.eye(N)[0])).tolist() == [True, safe]


def test_a_diffusion_fills_its_box():
    """Its neighbours use up 99% of each cell's own rate of decay."""
    rows = [f"50*(x{i - 1 + N * (not i)} - 2*x{i} + x{(i + 1) % N}) - x{i} - x{i}^3" for i in range(N)]
    assert certify(ring("-me").replace(modes={"m": {"dynamics": rows}})).certificate.share > 0.9


def heated_rooms(weather, time="continuous"):
    """A ring of 12 rooms. At the worst, each settles where x + tanh(x) is the weather."""
    rates = [f"d - x{i} - tanh(x{i}) + (x{(i + 1) % 12} - x{i})" for i in range(12)]
    modes = {
        name: {"dynamics": [f"{f'x{i} + ' if time == 'discrete' else ''}{k}*({rate})" for i, rate in enumerate(rates)]}
        for name, k in (("slow", 0.1), ("fast", 0.2))
    }
    box = {f"x{i}": [-5, 5] for i in range(12)}
    keys = {"parameters": {"d": weather}, "switching": "arbitrary", "time": time}
    return ls.Problem(states=list(box), domain={"box": box}, modes=modes, **keys)


@pytest.mark.parametrize("time", ["continuous", "discrete"])
def test_a_disturbance_gets_a_bound_within_a_quarter_of_the_true_one(time, tmp_path):
    weather = 0.3 + np.tanh(0.3)
    certificate = ls.certify(heated_rooms([-weather, weather], time), workers=0).certificate
    assert all(0.3 < high == -low < 0.375 for low, high in certificate.ultimate.values())
    certificate.save(tmp_path / "certificate.json")
    assert ls.Certificate.load(tmp_path).check(workers=0).certificate.ultimate == certificate.ultimate
    for worse in ([-1.5 * weather, 1.5 * weather], [0, 1.5 * weather], 1.5 * weather):
        data = json.loads(certificate.to_json()) | {"problem": heated_rooms(worse, time).source}
        (tmp_path / "certificate.json").write_text(json.dumps(data))
        other = ls.Certificate.load(tmp_path)
        assert other.ultimate["x0"][1] > 0.457 or not other.check(workers=0)
    first, *_, last = certificate.stages
    assert not dataclasses.replace(certificate, stages=(first, last)).check(workers=0)  # its sectors are too narrow
    assert not dataclasses.replace(certificate, level=certificate.limits[0]).check(workers=0)
