"""Problems with known answers. Every certificate is saved, checked again and attacked by simulation."""

import numpy as np
import pytest

import lyapswitch as ls


def certify(problem, **settings):
    return ls.certify(ls.load(problem) if isinstance(problem, str) else problem, workers=0, **settings)


def attack(certificate):
    """Start at the rim of the region and switch in every way: stay in the region, and end within the bound."""
    problem, random = certificate.problem, np.random.default_rng(1)
    # A dwell time next to the least possible leaves the decay very slow. Four runs still try every way of switching.
    patience, runs = (30, 4) if problem.question.system.dwell is None else (1, 6)
    points = problem.question.system.domain.sample(20_000, random) + problem.question.system.centre
    for mode in problem.modes:
        inside = points[certificate.contains(mode, points)]
        rim = inside[np.argsort(-certificate.value(mode, inside))[: max(runs, len(inside) // 30)]]
        assert len(rim)
        for seed, start in enumerate(random.choice(rim, runs)):

            def greedy(moment):
                """Switch to wherever V is highest."""
                staying = -np.inf if moment.forced else 0.9 * certificate.value(moment.mode, moment.state)[0]
                best = max(moment.options, key=lambda option: certificate.value(option.mode, option.state)[0])
                return best if certificate.value(best.mode, best.state)[0] > staying else None

            run = ls.simulate(
                problem,
                start,
                mode,
                duration=patience * (3000 if problem.question.system.discrete else 600),
                switching=["random", "eager", greedy, "never"][seed % 4],
                dwell=certificate.dwell,
                parameters="random" if problem.question.system.ranges else None,
                interval=1 if problem.question.system.discrete else 0.7,
                seed=seed,
            )
            assert run.ended in ("duration", "converged"), (mode, start, run.ended)
            assert problem.question.system.domain.contains(run.states - problem.question.system.centre).all()
            distances = np.linalg.norm(run.states - problem.question.system.centre, axis=1)
            assert distances[-1] <= (certificate.bound or 0.01 * problem.question.system.domain.scale.max()), (
                mode,
                start,
            )
            if not certificate.dwell and not problem.question.system.discrete:
                for name in set(run.modes):
                    values = certificate.value(name, run.states[np.array(run.modes) == name])
                    assert values.max() <= certificate.level * (1 + 1e-6)


def confirm(result, tmp_path, converges=True):
    assert result.verdict == "certified", result.summary()
    assert (result.certificate.bound == 0) == converges, result.summary()
    result.certificate.save(tmp_path / "certificate.json")
    loaded = ls.Certificate.load(tmp_path / "certificate.json")
    assert loaded.to_json() == result.certificate.to_json()
    assert loaded.check(workers=0).verdict == "certified"
    attack(loaded)
    return loaded


@pytest.mark.parametrize("name", ["pendulum", "linear_pair", "three_modes"])
def test_ten_seeds_of_ten_converge_on_a_large_region(name):
    for seed in range(10):
        certificate = certify(name, seed=seed).certificate
        assert certificate.bound == 0
        assert min(certificate.shares.values()) >= 0.35


@pytest.mark.parametrize("name", ["pendulum", "pendulum_stiff", "linear_pair", "three_modes"])
def test_one_network_a_mode(name, tmp_path):
    certificate = confirm(certify(name, candidate="neural"), tmp_path)
    assert [type(f).__name__ for f in certificate.family.functions] == ["Network"] * len(certificate.problem.modes)


CONVERGE = """pendulum pendulum_stiff linear_pair three_modes fossil_nonpoly0 fossil_nonpoly2 fossil_discrete
fossil_poly2 chain4 chain6 chain8 pendulum_uncertain johansson_rantzer hysteresis dayawansa_martin jsr_stable"""


@pytest.mark.parametrize("name", CONVERGE.split())
def test_converges(name, tmp_path):
    confirm(certify(name), tmp_path)


def test_a_network_carries_four_states(tmp_path):
    assert "network" in str(confirm(certify("chain4", candidate="neural"), tmp_path).family)


def test_a_plain_certification_estimates_no_volume(monkeypatch):
    monkeypatch.setattr("lyapswitch.reporting.measure.Estimates", pytest.fail)  # it would take longer than the proof
    assert ls.certify(ls.load("fossil_nonpoly0"), workers=0).verdict == "certified"


def test_no_quadratic_fits_the_pendulum_and_the_answer_says_what_resisted():
    result = certify("pendulum", candidate="quadratic")
    assert (result.verdict, result.certificate) == ("undecided", None)
    assert "fails at s = " in result.reason
    assert "`auto`" in result.reason


def test_a_neutral_linearisation_converges(tmp_path):
    result = certify("fossil_poly1")
    result.certificate.save(tmp_path / "certificate.json")
    assert result.certificate.bound == 0 and ls.Certificate.load(tmp_path).check(workers=0).verdict == "certified"


@pytest.mark.parametrize(
    ("name", "low", "high"), [("dwell_time", 2.7077, 2.7508), ("impulsive", 1.14052, 1.16), ("pendulum_dwell", 1, 2.1)]
)
def test_least_dwell_time(name, low, high, tmp_path):
    assert low < confirm(certify(name), tmp_path).dwell < high


@pytest.mark.parametrize("name", ["linear_pair_arbitrary", "branicky_unstable", "jsr_unstable", "sliding_unstable"])
def test_refuted_with_a_witness_that_replays(name, tmp_path):
    result = certify(name)
    assert (result.verdict, result.certificate) == ("refuted", None)
    result.witness.save(tmp_path / "witness.json")
    assert ls.Witness.load(tmp_path / "witness.json").replay()


def limit_cycle(mu):
    from scipy.integrate import solve_ivp

    def field(_, z):
        return [z[1], -z[0] + mu * (1 - z[0] ** 2) * z[1]]

    def top(_, z):
        return z[1]

    top.direction = -1
    run = solve_ivp(field, (0, 60), [2, 0.1], events=top, dense_output=True, rtol=1e-10, atol=1e-10)
    return run.sol(np.linspace(*run.t_events[0][-2:], 4000)).T


@pytest.mark.parametrize(("name", "mu", "least"), [("van_der_pol", 1, 0.96), ("van_der_pol_stiff", 3, 0.85)])
def test_the_region_fills_the_limit_cycle_and_stays_inside_it(name, mu, least, tmp_path):
    from matplotlib.path import Path

    certificate = confirm(certify(name), tmp_path)
    sides = [np.linspace(*ends, 400) for ends in certificate.problem.question.system.domain.box.T]
    grid = np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)
    true, proved = Path(limit_cycle(mu)).contains_points(grid), certificate.contains("only", grid)
    assert not (proved & ~true).any()
    assert proved.sum() >= least * true.sum()


def test_the_region_of_a_switched_oscillator_outgrows_a_quadratic(tmp_path):
    ellipse = certify("van_der_pol_switched", candidate="quadratic").certificate
    assert confirm(certify("van_der_pol_switched"), tmp_path).share > 1.3 * ellipse.share


def jsr(divisor):
    rows = {"one": [[-1, -1], [-4, 0]], "two": [[3, 3], [-2, 1]]}
    modes = {name: {"A": [[f"{a}/{divisor}" for a in row] for row in matrix]} for name, matrix in rows.items()}
    return ls.load("jsr_stable").replace(modes=modes)


def damped(damping):
    return ls.Problem(states=["x", "v"], domain={"ball": 1}, modes={"m": {"dynamics": ["v", f"-sin(x) - {damping}*v"]}})


LIMITS = {
    "dwell": [ls.load("dwell_time").replace(dwell=time) for time in (2.707, 2.708)],
    "kicks": [ls.load("impulsive").replace(dwell=time) for time in (1.1405, 1.1406)],
    "joint spectral radius": [jsr(3.917), jsr(3.918)],
    "damping": [damped("(-1e-9)"), damped("1e-9")],
    "range": [
        damped(1).replace(parameters={"c": [low, 1]}, modes={"m": {"dynamics": ["-c*x", "-v"]}})
        for low in (-1e-6, 1e-6)
    ],
}


@pytest.mark.parametrize("name", LIMITS)
def test_either_side_of_a_stability_limit(name):
    across, inside = LIMITS[name]
    assert certify(across).verdict == "refuted"
    result = certify(inside, candidate="quadratic")
    assert result.verdict != "refuted" and "time limit" not in result.reason


def single(dynamics, domain=1, **keys):
    shape = {"box": domain} if isinstance(domain, dict) else {"ball": domain}
    return ls.Problem(states=list(dynamics), domain=shape, modes={"m": {"dynamics": dynamics}}, **keys)


def plane(modes, switching="arbitrary", radius=1, **keys):
    return ls.Problem(states=["x", "y"], domain={"ball": radius}, modes=modes, switching=switching, **keys)


OTHERS = {
    "one state, of third order": single({"x": "-x^3"}),
    "upright, in a lopsided box": single(
        {"s": "v", "v": "sin(s) - v"}, {"s": ["pi - 2", "pi + 1"], "v": [-2, 3]}, equilibrium=["pi", 0]
    ),
    "tanks": single({"h": "1 - sqrt(h)", "g": "sqrt(h) - sqrt(g)"}, {"h": [0, 3], "g": [0, 3]}, equilibrium=[1, 1]),
    "drag": single({"x": "v", "v": "-x - v*abs(v) - 0.2*v"}, 2),
    "states of unlike size": single(
        {"i": "-10*i - 0.1*u", "u": "1000*i - u - u^3"}, {"i": [-0.05, 0.05], "u": [-5, 5]}
    ),
    "ranges in discrete time": single(
        {"x": "a*x + 0.2*y", "y": "-0.3*x + b*sin(y)"},
        1.5,
        parameters={"a": [0.5, 0.8], "b": [-0.5, 0.5]},
        time="discrete",
    ),
    "saturation as modes": plane(
        {
            "low": {"dynamics": ["y", "1 - y"], "where": "x <= -1"},
            "middle": {"dynamics": ["y", "-x - y"], "where": "abs(x) <= 1"},
            "high": {"dynamics": ["y", "-1 - y"], "where": "x >= 1"},
        },
        radius=3,
    ),
    "nonlinear and piecewise": plane(
        {
            "one": {"dynamics": ["-5*x - 4*y", "-sin(x) - 2*y - y^3"], "where": "x <= 0"},
            "two": {"dynamics": ["-2*x - 4*y", "20*sin(x) - 2*y"], "where": "x >= 0"},
        }
    ),
    "piecewise in discrete time": plane(
        {
            "one": {"A": [[0, 1.5], [0.1, 0]], "where": "abs(x) <= abs(y)"},
            "two": {"A": [[0.3, 0], [0, 2]], "where": "abs(x) >= abs(y)"},
        },
        time="discrete",
    ),
    "an unstable flow that bounces": plane(
        {"m": {"dynamics": ["y", "-x + 0.05*y"], "where": "x >= 0"}},
        [{"from": "m", "to": "m", "when": "x == 0 and y <= 0", "reset": {"y": "-0.7*y"}}],
    ),
    "a nonlinear kick": plane(
        {"m": {"dynamics": ["-x - x^3", "sin(x) - 2*y"]}},
        [{"from": "m", "to": "m", "reset": {"x": "2*x + y^2", "y": "x + 1.5*y"}}],
        dwell=1.2,
    ),
    "a reset in discrete time": plane(
        {"m": {"dynamics": ["0.8*x + 0.1*sin(y)", "0.7*y"]}},
        [{"from": "m", "to": "m", "when": "x >= 1", "reset": {"x": "0.2*x", "y": "y + 0.3"}}],
        radius=2,
        time="discrete",
    ),
    "dwell in steps": plane(
        {"a": {"dynamics": ["0.5*x + 1.5*sin(y)", "0.5*y"]}, "b": {"dynamics": ["0.5*x", "1.5*tanh(x) + 0.5*y"]}},
        time="discrete",
        dwell="minimize",
    ),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_kinds_of_system(name, tmp_path):
    problem = OTHERS[name]
    result = certify(problem.replace(goal=problem.source.get("goal", "domain")))
    if problem.question.system.n == 1:  # it converges too slowly for a simulation to show
        assert result.certificate.bound == 0
    else:
        confirm(result, tmp_path)


def test_a_mode_that_does_not_rest_gets_a_bound_and_is_named(tmp_path):
    result = certify(single({"x": "-x + d", "y": "x - y"}, parameters={"d": [0, 0.001]}))
    assert np.hypot(0.001, 0.001) < confirm(result, tmp_path, converges=False).bound < 0.05
    assert "'m'" in result.reason


def test_a_system_that_gets_stuck_is_undecided():
    result = certify(plane({"m": {"A": [[-1, -2], [2, -1]], "where": "x >= 0"}}, []))
    assert result.verdict == "undecided"
    assert "stuck" in result.reason


def test_a_time_out_is_not_a_proof():
    result = certify("chain8", candidate="neural", timeout=0.2)
    assert (result.verdict, result.certificate) == ("undecided", None)
    assert "time limit" in result.reason


def test_a_seed_repeats_its_certificate():
    first, again, other = (certify("pendulum", seed=seed).certificate.to_json() for seed in (3, 3, 4))
    assert first == again != other


@pytest.mark.parametrize(
    "settings", [{"seed": -1}, {"timeout": 0}, {"timeout": float("nan")}, {"candidate": "nural"}, {"verifier": "z3"}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        certify("pendulum", **settings)


def test_a_condition_that_fails_only_by_a_tie_is_refuted_at_the_tie():
    result = ls.verify(damped(1), {"m": "1 - cos(x) + v^2/2"}, workers=0)
    assert result.verdict == "refuted"
    assert [(found.condition, found.point[1]) for found in result.counterexamples] == [("decrease", 0)]


def test_a_reset_that_leaves_states_alone_is_explained_and_a_dwell_time_mends_it(tmp_path):
    problem = plane({"m": {"A": [[0, 1], [-1, -1]]}}, [{"from": "m", "to": "m", "reset": {"y": "y/2 + x*y/4"}}])
    assert "the reset leaves that state as it is" in certify(problem).reason
    confirm(certify(problem.replace(dwell=0.5)), tmp_path)


def test_the_least_dwell_time_of_a_piecewise_system_is_zero():
    assert certify(ls.load("johansson_rantzer").replace(dwell="minimize")).certificate.dwell == 0


def test_a_guard_that_misses_the_domain_is_pointed_out():
    assert certify("pendulum").reason == ""
    assert "from 'light' to 'heavy'" in certify(ls.load("pendulum").replace(domain={"ball": 1})).reason
