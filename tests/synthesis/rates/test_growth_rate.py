"""Bounds on growth rates: against known values, exact products and simulation, and through their files."""

import dataclasses
import itertools
import json
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.linalg import expm

import lyapswitch as ls
from lyapswitch.cli import main
from lyapswitch.core.model.norm import Norm
from lyapswitch.core.questions.growth_rate import GrowthRate
from lyapswitch.core.questions.problem import EXAMPLES
from lyapswitch.core.rates.graph import Graph
from lyapswitch.core.rates.matrices import identity
from lyapswitch.falsification.confirm.worst_cycle import Phase
from lyapswitch.falsification.rate_witness import CycleWitness
from lyapswitch.synthesis.rates import ellipsoids
from lyapswitch.synthesis.rates.polytopes import Map

SPIRALS = [[[-0.1, -1], [2, -0.1]], [[-0.1, -2], [1, -0.1]]]
SHEAR = np.array([[1, 2, 0], [0, 1, 1], [1, 0, -1]])
JORDAN = SHEAR @ [[1, 1, 0], [0, 1, 1], [0, 0, 1]] @ np.linalg.inv(SHEAR).round()


def family(matrices, time="discrete", stays=(), **keys):
    modes = {f"m{k}": {"A": matrix} for k, matrix in enumerate(matrices)}
    for mode, stay in zip(modes.values(), stays, strict=False):
        mode["dwell"] = stay
    states = [f"x{k}" for k in range(len(matrices[0]))]
    return ls.Problem(**{"states": states, "time": time, "modes": modes, "switching": "arbitrary"} | keys)


def bounds(problem, **settings):
    return ls.growth_rate(problem, workers=0, timeout=300, **settings)


def assert_proved_again(rate, folder):
    rate.certificate.save(folder / "certificate.json")
    rate.witness.save(folder / "witness.json")
    certificate, witness = ls.Certificate.load(folder / "certificate.json"), ls.Witness.load(folder / "witness.json")
    assert (witness.rate, certificate.rate) == (rate.lower, rate.upper)
    result = certificate.check(workers=0)
    assert result.verdict == "certified" and result.summary() and json.dumps(result.to_dict())
    assert witness.replay() and np.isfinite(witness.trajectory.states).all()
    too_low = dataclasses.replace(certificate, rate=rate.lower - 1e-9)
    assert too_low.check(workers=0).verdict == "refuted"
    (folder / "witness.json").write_text(json.dumps(json.loads(witness.to_json()) | {"rate": rate.upper + 1e-9}))
    assert not ls.Witness.load(folder / "witness.json").replay()


@pytest.mark.parametrize(
    ("name", "radius"),
    [
        ("ando_shih", 1),
        ("pj08_4d", 8.9149641437),
        ("long_product", 1.6841852824915513),
        ("finiteness", 1.4092472220583),
    ],
)
def test_published_radii(name, radius, tmp_path):
    rate = bounds(ls.load(EXAMPLES / f"rates/{name}.yaml"))
    assert radius - 1e-7 < rate.lower <= radius + 1e-9 < rate.upper < radius + 1e-7 and not rate.reason
    assert_proved_again(rate, tmp_path)


def test_a_published_exponent(tmp_path):
    rate = bounds(ls.load(EXAMPLES / "rates/guglielmi_protasov.yaml"), tolerance=5e-3)
    assert -0.7148035 < rate.lower < -0.7120087 and rate.upper - rate.lower < 5e-3
    assert_proved_again(rate, tmp_path)


KNOWN = {
    "defective": (family([JORDAN, JORDAN @ JORDAN]), 1),
    "defective flow": (family([JORDAN - 3 * np.eye(3)], "continuous"), -2),
    "reducible": (family([[["pi", 5], [0, 1]], [[1, "-sqrt(2)"], [0, -3]]]), math.pi),
    "complex": (family([[[0, -4], [1, 0]], [[1, 1], [0, 1.2]], [[0.1, 0], [0, 0.1]]], stays=[[2, 2]]), None),
    "rotation": (family([[[-1, -8], [2, -1]], [[-30, 0], [1, -9]]], "continuous", dwell=1), None),
    "units": (family([[[1, 1e8], [0, 1]], [[1, 0], [1e-8, 1]]]), (1 + 5**0.5) / 2),
    "one way": (family([[[1, 1], [0, 0.5]], [[0.5, 0], [2, 1]]], switching=[{"from": "m0", "to": "m1"}]), 1),
    "step timers": (family([[[2]], [[0.25]]], stays=[[1, 3], [2, ".inf"]]), 0.5**0.2),
    "timers": (family([[[2]], [[-1]]], "continuous", stays=[[0, 0.1], [0.7, ".inf"]]), -0.5 / 0.8),
    "fixed stays": (family([[[2]], [[-1]]], "continuous", stays=[[0.1, 0.1], ["1/3", "1/3"]]), -4 / 13),
    "impulses": (
        family([[[-1]]], "continuous", switching=[{"from": "m0", "to": "m0", "reset": {"x0": "-3*x0"}}], dwell=0.3),
        math.log(3) / 0.3 - 1,
    ),
    "a range": (family([[["1/m - 3"]]], "continuous", parameters={"m": [0.5, 2]}), -1),
    "a range that varies": (family([[[0, "p"], ["1 - p", 0]]], parameters={"p": [0, 1]}), 1),
}


@pytest.mark.parametrize("name", KNOWN)
def test_the_bounds_meet_where_a_finite_product_is_the_worst(name, tmp_path):
    problem, truth = KNOWN[name]
    rate = bounds(problem)
    assert 0 <= rate.upper - rate.lower <= 1e-7
    assert truth is None or rate.lower - 1e-14 <= truth <= rate.upper
    assert_proved_again(rate, tmp_path)


@pytest.mark.parametrize("seed", range(8))
def test_no_exact_product_outgrows_the_upper_bound(seed):
    """ρ(P)ᵏ ≥ |trace Pᵏ|/n, in whole numbers, for every product of up to six matrices."""
    matrices = np.random.default_rng(seed).integers(-3, 4, (2, 2 + seed % 3, 2 + seed % 3))
    rate, n = bounds(family(matrices)), matrices.shape[1]
    assert 0 <= rate.upper - rate.lower <= 1e-7
    for word in itertools.chain.from_iterable(itertools.product(matrices, repeat=k) for k in range(1, 7)):
        product = np.linalg.multi_dot([np.eye(n, dtype=int), *word]).astype(object)
        trace = np.trace(np.linalg.matrix_power(product, 64))
        assert abs(trace) <= n * Fraction(rate.upper) ** (64 * len(word))
        assert np.abs(np.linalg.eigvals(product.astype(float))).max() ** (1 / len(word)) <= rate.lower + 1e-5


@pytest.mark.parametrize(("dwell", "stable"), [(2.70, False), (2.72, True)])
def test_either_side_of_the_least_stable_dwell_time(dwell, stable):
    """Geromel and Colaneri's example, for which it is 2.708."""
    pair = [[[0, 1], [-10, -1]], [[0, 1], [-0.1, -0.5]]]

    def worst(least):
        times = least + np.linspace(0, 2.3, 24)
        first, second = (expm(np.array(matrix) * times[:, None, None]) for matrix in pair)
        radii = np.abs(np.linalg.eigvals(first[:, None] @ second)).max(axis=-1)
        return (np.log(radii) / (times[:, None] + times)).max()

    rate = bounds(family(pair, "continuous", dwell=dwell), tolerance=1e-4)
    assert worst(dwell) - 1e-9 <= rate.lower <= rate.upper
    assert rate.upper < 0 if stable else rate.lower > 0


@pytest.mark.parametrize(
    ("keys", "phases"),
    [
        ({"stays": [[0, 1], [1, 2]]}, [Phase(None, "m0", 1.0)]),
        ({"stays": [[0, 1], [1, 2]]}, [Phase(1, "m0", 1.001), Phase(0, "m1", 1.0)]),
        ({"stays": [[0, 1], [1, 2]]}, [Phase(1, "m0", 0.6), Phase(None, "m0", 0.6), Phase(0, "m1", 1.0)]),
        ({"dwell": 1}, [Phase(1, "m0", 1.0), Phase(0, "m1", 0.999)]),
        ({"dwell": {"average": 1, "burst": 2}}, [Phase(1, "m0", 0.9), Phase(0, "m1", 0.9)]),
        ({}, [Phase(0, "m0", 1.0), Phase(1, "m1", 1.0)]),
        ({"parameters": {"p": [0, 1]}}, [Phase(None, "m0", 1.0, (1.5,))]),
    ],
)
def test_a_cycle_that_breaks_a_rule_proves_nothing(keys, phases):
    assert not CycleWitness(family(SPIRALS, "continuous", **keys), phases, -10.0).replay()


def test_trivial_bounds():
    nilpotent = bounds(family([[[0, 1], [0, 0]], [[0, 2], [0, 0]]]))
    assert nilpotent.lower == 0 < nilpotent.upper <= 1e-7 and nilpotent.witness is None
    kicks = [{"from": "m0", "to": "m0", "reset": {"x0": "2*x0"}}]
    endless = bounds(family([[[-1]]], "continuous", switching=kicks))
    assert endless.lower > 1e3 and endless.upper == math.inf and endless.certificate is None
    assert endless.to_dict()["upper"] is None and "inf" in endless.summary()


def test_guards_lower_the_rate(tmp_path):
    """Each mode doubles the state, but sends it to where only the other may act."""
    modes = {"a": {"A": [[-2]], "where": "x >= 0"}, "b": {"A": [[-0.125]], "where": "x <= 0"}}
    rate = bounds(ls.Problem(states=["x"], time="discrete", modes=modes, switching="arbitrary"))
    assert 0.49 < rate.lower <= 0.5 <= rate.upper < 0.52
    assert_proved_again(rate, tmp_path)


def test_a_sign_is_not_held_at_one_value():
    modes = {"a": {"dynamics": {"x": "-x - 2*x*sign(x^2 + y^2)", "y": "-3*y"}}}
    rate = bounds(ls.Problem(states=["x", "y"], domain={"ball": 1}, modes=modes))
    assert rate.lower <= -3 <= rate.upper


@pytest.mark.parametrize("name", ["fossil_poly2", "fossil_discrete"])
def test_simulated_runs_keep_within_the_rate_and_the_overshoot(name, tmp_path):
    problem = ls.load(name)
    rate, mode, discrete = bounds(problem), next(iter(problem.modes)), problem.system.discrete
    assert rate.lower < rate.upper < discrete and rate.certificate.share > 0.1
    starts = problem.system.domain.sample(60, np.random.default_rng(0))
    for start in starts[rate.certificate.contains(mode, starts)]:
        run = ls.simulate(problem, start, mode, duration=math.ceil(rate.settling_time(0.1)))
        sizes = np.linalg.norm(run.states, axis=1) / np.linalg.norm(start)
        assert (sizes <= rate.overshoot * (rate.upper**run.times if discrete else np.exp(rate.upper * run.times))).all()
        assert sizes[-1] <= 0.1
    assert_proved_again(rate, tmp_path)
    for change in ({"overshoot": 0.999}, {"level": rate.certificate.level * 3}):
        assert dataclasses.replace(rate.certificate, **change).check(workers=0).verdict == "refuted"


def test_a_region_inside_a_smaller_ball(tmp_path):
    problem = ls.Problem(states=["x"], domain={"ball": 2}, modes={"a": {"dynamics": ["-x + x^3"]}})
    rate = bounds(problem)
    assert rate.certificate.contains("a", [[0.7], [-0.7], [1.0], [1.5]]).tolist() == [True, True, False, False]
    assert rate.lower == pytest.approx(-1) and -1 < rate.upper < 0
    assert_proved_again(rate, tmp_path)
    assert dataclasses.replace(rate.certificate, radius=1.01).check(workers=0).verdict == "refuted"


def test_a_rate_that_does_not_scale_states_its_region_though_there_is_no_domain():
    problem = ls.Problem(states=["x"], modes={"a": {"dynamics": ["-sign(x)*sqrt(abs(x))"]}})
    rate = ls.growth_rate(problem, workers=0)
    assert ls.simulate(problem, [100], duration=rate.settling_time(0.02)).states[-1, 0] > 2
    assert rate.certificate.extent["x"] == pytest.approx((-1, 1), abs=0.1)
    assert rate.certificate.volume < 2.1 and "it reaches in x from" in rate.summary()


def test_growth_that_the_linearisation_does_not_show():
    rate = bounds(ls.Problem(states=["x"], domain={"ball": 1}, modes={"a": {"dynamics": ["x^3"]}}))
    assert rate.lower == 0 and 0.5 < rate.upper < 1.1 and rate.settling_time() == math.inf
    assert "until it leaves the domain" in rate.summary()


def test_the_overshoot_of_a_linear_system():
    matrix = np.array([[-1, 10], [0, -2]])
    rate, times = bounds(family([matrix], "continuous"), overshoot=True), np.linspace(0, 20, 200)
    sizes = np.linalg.norm(expm(matrix * times[:, None, None]), 2, axis=(1, 2))
    assert (sizes <= rate.overshoot * np.exp(rate.upper * times)).all() and -1 < rate.upper < -0.95
    assert rate.settling_time() < 10 and rate.certificate.contains("m0", [[1e6, 0]]).all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"dwell": "minimize"}, "given dwell time"),
        ({"domain": {"ball": 1}, "modes": {"a": {"dynamics": ["-x0 + 0.001", "-x1"]}, "b": {"A": SPIRALS[0]}}}, "rest"),
    ],
)
def test_a_problem_with_no_growth_rate_is_refused(keys, message):
    with pytest.raises(ls.InputError, match=message):
        bounds(family(SPIRALS, "continuous", **keys))


@pytest.mark.parametrize(
    "change",
    [
        {"basis": [["1", "1"], ["1", "1"]]},
        {"basis": [[1, 0], [0, 1]]},
        {"norms": []},
        {"piece": 0},
        {"rate": 0},
        {"norms": [{"kind": "polytopes", "vertices": [[[[1, 0], [0, 1]]]], "images": [{"indices": [[9]] * 2}] * 2}]},
    ],
)
def test_a_malformed_certificate_is_bad_input(change, tmp_path):
    stored = json.loads(bounds(ls.load(EXAMPLES / "rates/ando_shih.yaml")).certificate.to_json())
    (tmp_path / "certificate.json").write_text(json.dumps(stored | change))
    with pytest.raises(ls.InputError):
        ls.Certificate.load(tmp_path)


def test_the_command(tmp_path, capsys):
    command = ["rate", str(EXAMPLES / "rates/pj08_4d.yaml"), "--out", str(tmp_path), "--workers", "0"]
    assert main(command) == 0
    assert "[8.914964143, 8.914964194]" in capsys.readouterr().out
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["lower"] == ls.Witness.load(tmp_path / "witness.json").rate
    assert (main(["check", str(tmp_path)]), main(["export", str(tmp_path)])) == (0, 2)
    assert main([*command, "--tolerance", "0"]) == 2


def test_a_sign_may_change_between_a_reset_and_its_step():
    """From y > 0 the reset doubles x and turns y over, and the step keeps x. With one value of the sign, x shrinks."""
    modes = {"a": {"dynamics": {"x": "0.5*(1 - sign(y))*x", "y": "-0.5*y"}, "dwell": [1, 1]}}
    switching = [{"from": "a", "to": "a", "reset": {"x": "(1 + sign(y))*x", "y": "-y"}}]
    system = ls.Problem(time="discrete", states=["x", "y"], modes=modes, switching=switching).system
    arcs = Graph(system, identity(2)).arcs(1.0, 1.0)
    assert max(float(arc.matrix[0, 0]) for arc in arcs) == 2


def test_a_radius_is_euclidean_whatever_norm_an_earlier_proof_chose():
    question = family(SPIRALS, "continuous", domain={"ball": 1}).question.measured(Norm(np.diag([30.0, 1.0])))
    assert GrowthRate.of(question).system.norm.euclidean


def test_an_equilibrium_on_a_side_of_the_box_is_refused():
    saddle = ls.Problem(
        states=["x", "y"], domain={"box": {"x": [0, 1], "y": [0, 1]}}, modes={"m": {"A": [[-1, -3], [-3, -1]]}}
    )
    with pytest.raises(ls.InputError, match="strictly inside"):
        ls.growth_rate(saddle)


def ring(row, n=12, **keys):
    rows = {f"x{i}": row.replace("me", f"x{i}").replace("next", f"x{(i + 1) % n}") for i in range(n)}
    domain = {"box": {x: [-1, 1] for x in rows}}
    return ls.Problem(states=list(rows), domain=domain, modes={"m": {"dynamics": rows}}, **keys)


@pytest.mark.parametrize(
    ("row", "time", "exact"),
    [("-me + 0.5*next + 0.2*me^3", "continuous", -0.5), ("0.3*me + 0.4*sin(next)", "discrete", 0.7)],
)
def test_many_nonlinear_states_decay_by_matrix_inequalities(row, time, exact, tmp_path):
    problem, discrete = ring(row, time=time), time == "discrete"
    rate = ls.growth_rate(problem, workers=0, timeout=60)
    assert rate.lower <= exact <= rate.upper < discrete and "settles" in rate.summary() and rate.to_dict()["share"] > 0
    rate.certificate.save(tmp_path / "certificate.json")
    certificate = ls.Certificate.load(tmp_path)
    assert certificate.check(workers=0).verdict == "certified"
    for ray in (np.ones(12), np.eye(12)[0]):
        start = 0.999 * ray * np.sqrt(certificate.level / certificate.value("m", ray))
        assert certificate.contains("m", [start, 1.01 * start]).tolist() == [True, False]
        run = ls.simulate(problem, start, duration=10)
        envelope = rate.upper**run.times if discrete else np.exp(rate.upper * run.times)
        assert (np.linalg.norm(run.states, axis=1) <= rate.overshoot * envelope * np.linalg.norm(start)).all()
    for wrong in ({"rate": exact - 1e-3}, {"overshoot": 0.999}):
        assert dataclasses.replace(certificate, **wrong).check(workers=0).verdict != "certified"


def test_ellipsoids_of_many_states_find_a_hidden_norm():
    """Both modes are rotations in one skewed basis, so the radius is 1."""
    basis, *others = np.random.default_rng(0).standard_normal((3, 16, 16))
    matrices = [basis @ np.linalg.qr(other)[0] @ np.linalg.inv(basis) for other in others]
    fitted = [ellipsoids.fit([Map(0, 0, M / rate, 0.0, 0.0) for M in matrices], 1, 16) for rate in (1.001, 0.999)]
    factor = fitted[0].factors[0]
    assert max(np.linalg.norm(factor @ M @ np.linalg.inv(factor), 2) for M in matrices) < 1.001 and fitted[1] is None
