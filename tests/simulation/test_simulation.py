"""The simulator, against motions that are known in closed form."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from lyapswitch.core.errors import InputError
from lyapswitch.core.questions.problem import Problem, load
from lyapswitch.simulation.simulate import simulate


def plane(modes, switching="arbitrary", size=10, **keys):
    """Each mode is (dx, dy) or (dx, dy, where)."""
    modes = {name: {"dynamics": list(m[:2]), **({"where": m[2]} if m[2:] else {})} for name, m in modes.items()}
    return Problem(states=["x", "y"], domain={"ball": size}, modes=modes, switching=switching, **keys)


def switch_rows(run):
    return np.flatnonzero(run.modes[1:] != run.modes[:-1]) + 1


def test_a_nonlinear_flow_matches_an_independent_integrator():
    def field(_, z):
        x, y = z
        return [
            y - math.tanh(x) + 0.1 * math.log(2 + x * x),
            -math.sin(x) - y * abs(y) + math.exp(-y) / (3 + math.cos(x)) ** 0.5,
        ]

    problem = plane({"m": ("y - tanh(x) + 0.1*log(2 + x^2)", "-sin(x) - y*abs(y) + exp(-y)/sqrt(3 + cos(x))")})
    run = simulate(problem, [1, -1], duration=8)
    assert (run.ended, run.times[-1]) == ("duration", 8)
    assert run.states[-1] == pytest.approx(solve_ivp(field, (0, 8), [1, -1], rtol=1e-12, atol=1e-12).y[:, -1], abs=1e-6)


def test_states_are_the_users_own_and_the_table_keeps_every_name():
    problem = Problem(states=["time"], equilibrium=[5], domain={"ball": 2}, modes={"m": {"dynamics": ["5 - time"]}})
    table = simulate(problem, [6], duration=2).to_pandas()
    assert list(table) == ["time_", "mode", "sliding", "time"]
    assert table["time"].to_numpy() == pytest.approx(5 + np.exp(-table["time_"].to_numpy()))
    assert simulate(problem, [6], duration=1e6).ended == "converged"


@pytest.mark.parametrize("guard", ["x == 3", "3 <= x <= 3.0000001", "(x - 3.0001)^2 + y^2 <= 1e-8", "x >= 3"])
def test_a_guard_is_found_however_thin_and_forces_nothing(guard):
    problem = plane({"a": (1, 0), "b": (0, 1)}, [{"from": "a", "to": "b", "when": guard}])
    assert simulate(problem, [0, 0], duration=5, switching="eager").states[-1] == pytest.approx([3, 2], abs=1e-7)
    assert simulate(problem, [0, 0], duration=5, switching="never").states[-1] == pytest.approx([5, 0])


@pytest.mark.parametrize(
    ("bump", "area"),
    [
        ("max(0, w - abs(x - 3))/w^2", 1),
        ("-min(0, (x - 3)^2 - w^2)/w^3", 4 / 3),
        ("(abs(x - 3 - w) - 2*abs(x - 3) + abs(x - 3 + w))/w^2", 2),
    ],
)
@pytest.mark.parametrize("width", [1e-2, 1e-4])
def test_a_feature_between_kinks_is_never_stepped_over(bump, area, width):
    run = simulate(plane({"m": (1, bump)}, parameters={"w": width}), [0, 0], duration=5)
    assert (run.ended, *run.states[-1]) == ("duration", pytest.approx(5), pytest.approx(area, abs=1e-5))


@pytest.mark.parametrize(
    ("name", "turn", "radius"), [("narrow_strip", 2, 0.397), ("thin_sector", 1, 0.6 * 1.37 * 0.355)]
)
def test_a_thin_strip_of_friction_takes_its_toll(name, turn, radius):
    run = simulate(load(Path(__file__).parents[1] / f"faults/{name}.yaml"), [0.6, 0], duration=turn * math.pi)
    assert np.linalg.norm(run.states[-1]) == pytest.approx(radius, rel=0.05)


def test_a_switch_needs_its_targets_where_after_the_reset():
    problem = plane({"a": (1, 0), "b": (0, 1, "x <= -2")}, [{"from": "a", "to": "b", "reset": {"x": "-x"}}])
    assert simulate(problem, [0, 0], duration=5, switching="eager").states[-1] == pytest.approx([-2, 3])


def test_leaving_where_forces_a_switch_or_is_stuck():
    modes = {"a": (1, 0, "x <= 1"), "b": (0, 1)}
    run = simulate(plane(modes), [0, 0], "a", duration=3, switching="never")
    assert run.states[-1] == pytest.approx([1, 2])
    run = simulate(plane(modes, [{"from": "a", "to": "b", "when": "y >= 1"}]), [0, 0], "a", duration=3)
    assert (run.ended, run.times[-1]) == ("stuck", pytest.approx(1))


def test_conic_switching_grows_as_the_formula_says():
    run = simulate(load("branicky_unstable"), [1e-9, 0], duration=0.5, switching="never")
    sizes = np.linalg.norm(run.states[switch_rows(run)], axis=1)
    assert len(sizes) >= 9
    assert sizes[2:] / sizes[:-2] == pytest.approx(10 * math.exp(-math.pi / math.sqrt(1000)))


@pytest.mark.parametrize("policy", ["never", "random", "eager"])
def test_sliding_follows_filippovs_blend(policy):
    run = simulate(load("sliding_unstable"), [0.01, 0], duration=3, switching=policy)
    assert run.states[-1] == pytest.approx([0.01 * math.exp(3), 0], abs=1e-8)
    assert run.sliding[-1] != ""


def test_sliding_ends_where_one_field_turns_away():
    problem = plane({"up": (1, "x - 2", "y >= 0"), "down": (1, 1, "y <= 0")})
    run = simulate(problem, [0, 0], duration=4, switching="never")
    assert run.states[-1] == pytest.approx([4, 2])
    assert run.times[run.sliding != ""].max() == pytest.approx(2)


def test_sliding_keeps_to_a_curved_surface():
    problem = plane({"in": ("x - y", "x + y", "x^2 + y^2 <= 1"), "out": ("-x - 3*y", "3*x - y", "x^2 + y^2 >= 1")})
    assert simulate(problem, [1, 0], duration=20).states[-1] == pytest.approx([math.cos(40), math.sin(40)], abs=1e-5)


def test_motion_along_a_boundary_is_not_stuck():
    run = simulate(plane({"m": ("-x + y", "-2*y", "y >= 0")}), [1, 0], duration=5)
    assert run.states[-1] == pytest.approx([math.exp(-5), 0])


def test_dwell_allows_a_switch_at_time_zero_and_spaces_the_rest():
    run = simulate(load("dwell_time"), [0.001, 0], duration=10, switching="eager", dwell=3)
    assert run.times[switch_rows(run)].tolist() == [0, 3, 6, 9]
    run = simulate(load("dwell_time"), [0.001, 0], duration=100, dwell=3)
    assert np.diff(run.times[switch_rows(run)]).min() >= 3 - 1e-12


def test_a_discrete_move_is_the_targets_map_after_the_reset():
    switching = [{"from": "a", "to": "b", "reset": {"y": "x"}}, {"from": "b", "to": "a"}]
    problem = plane({"a": ("x + 1", "y", "x <= 1"), "b": ("x/2", "2*y")}, switching, 100, time="discrete", dwell=2)
    run = simulate(problem, [0, 0], "a", duration=3, switching="never")
    assert run.states.tolist() == [[0, 0], [1, 0], [2, 0], [1, 4]]
    run = simulate(problem, [0, 0], "a", duration=5, switching="eager")
    assert "".join(run.modes) == "abbaab"
    assert simulate(problem.replace(switching=[]), [0, 0], "a", duration=5).ended == "stuck"


def test_a_bouncing_ball_is_cut_off_at_its_zeno_time():
    bounce = {"from": "m", "to": "m", "when": "x == 0 and y <= 0", "reset": {"y": "-y/2"}}
    run = simulate(plane({"m": ("y", -2, "x >= 0")}, [bounce]), [1, 0], duration=10, switching="never")
    assert (run.ended, run.times[-1]) == ("zeno", pytest.approx(3, abs=1e-4))


def test_a_run_ends_on_the_edge_of_the_domain_or_where_the_field_fails():
    run = simulate(plane({"m": ("x", 0)}), [1, 0], duration=10)
    assert (run.ended, run.times[-1]) == ("left domain", pytest.approx(math.log(10)))
    run = simulate(plane({"m": (-1, "log(x)")}), [1, 0], duration=10)
    assert (run.ended, run.times[-1]) == ("undefined", pytest.approx(1))


def test_parameters_are_constant_or_vary_within_their_range():
    problem = plane({"m": ("k", 0)}, parameters={"k": [0, 2]})
    ends = [simulate(problem, [0, 0], duration=2, parameters=p).states[-1, 0] for p in (None, {"k": 2}, {"k": abs})]
    assert ends == pytest.approx([2, 4, 2], abs=3e-3)
    run = simulate(problem, [0, 0], duration=2, parameters="random")
    slopes = np.diff(run.states[:, 0]) / np.diff(run.times)
    assert (slopes.min(), slopes.max()) == pytest.approx((0, 2), abs=1e-6)


def test_an_adversary_destabilises_what_a_passive_run_does_not():
    def adversary(moment):
        return "tall" if moment.state.prod() > 0 else "wide"

    problem = load("linear_pair_arbitrary")
    assert simulate(problem, [1, 0], duration=30, switching=adversary, interval=0.05).ended == "left domain"
    assert np.abs(simulate(problem, [1, 0], duration=30, switching="never").states[-1]).max() < 0.1


def test_a_seed_fixes_a_random_run():
    a, b, c = (
        simulate(load("chain4"), [0.5, 0, 0, 0], duration=5, seed=seed).states[-1].tolist() for seed in (1, 1, 2)
    )
    assert a == b != c


@pytest.mark.parametrize(
    ("name", "given", "cause"),
    [
        ("pendulum", {"x0": [1, 2, 3]}, "shape"),
        ("pendulum", {"x0": [9, 0]}, "in the domain"),
        ("pendulum", {"x0": [math.nan, 0]}, "in the domain"),
        ("pendulum", {"mode": "lihgt"}, "did you mean 'light'"),
        ("pendulum", {"duration": -1}, "duration"),
        ("pendulum", {"switching": "eagre"}, "did you mean 'eager'"),
        ("pendulum", {"interval": 0}, "interval"),
        ("pendulum", {"parameters": {"m": 2}}, "not a parameter with a range"),
        ("pendulum_uncertain", {"parameters": {"m": lambda t: 1 + t}}, "outside"),
        ("jsr_stable", {"duration": 1.5}, "whole number"),
        ("dwell_time", {}, "minimize"),
        ("johansson_rantzer", {"mode": "one"}, "outside the `where`"),
        ("linear_pair_arbitrary", {"switching": lambda moment: "other"}, "its options were"),
    ],
)
def test_bad_input_names_its_cause(name, given, cause):
    with pytest.raises(InputError, match=cause):
        simulate(load(name), **({"x0": [0.5, 0], "duration": 1} | given))


def test_a_ball_bounces_on_the_side_of_its_domain():
    ball = Problem(
        states=["h", "v"],
        domain={"box": {"h": [0, 3], "v": [-9, 9]}},
        modes={"fly": {"dynamics": ["v", "-10"], "where": "h >= 0"}},
        switching=[{"from": "fly", "to": "fly", "when": "h <= 0 and v <= 0", "reset": {"v": "-0.5*v"}}],
    )
    run = simulate(ball, [1.25, 0], duration=1.1)  # it lands at 0.5 s and at 1 s
    assert run.ended == "duration" and run.states[-1] == pytest.approx([0.075, 0.25], abs=1e-6)


def test_a_motion_that_only_tends_to_its_wall_is_not_stuck():
    problem = plane({"a": ("-1.46*x", "-y", "x >= 0"), "b": ("1", "0", "x <= -1")}, switching=[])
    run = simulate(problem, [1, 1], "a", duration=60)
    assert run.ended == "duration" and 0 <= run.states[-1, 0] < 1e-15


def test_the_dwell_time_is_replaced_beside_a_modes_own():
    modes = {"a": {"dynamics": ["-x/100"]}, "b": {"dynamics": ["-x/100"], "dwell": [1, 1]}}
    problem = Problem(states=["x"], domain={"ball": 1}, modes=modes, switching="arbitrary", dwell=2)
    run = simulate(problem, [0.5], "a", duration=7, switching="eager", dwell=5)
    assert run.times[run.modes == "b"][[0, -1]] == pytest.approx([5, 6])


@pytest.mark.parametrize(("pull", "ended"), [(0.5, "duration"), (1.5, "left domain")])
def test_a_motion_slides_along_a_wall_at_which_a_relay_holds_it(pull, ended):
    modes = {"m": {"dynamics": ["0.1 - x", f"-{pull} - 0.3*y - sign(2*y)"]}}
    problem = Problem(states=["x", "y"], domain={"box": {"x": [-1, 1], "y": [0, 1]}}, modes=modes)
    assert {simulate(problem, [0.5, y], duration=2).ended for y in (0.1, 0.37, 0.9)} == {ended}
