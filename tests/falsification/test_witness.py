"""A witness file is data, and an edited one does not replay."""

import json
import math
from pathlib import Path

import pytest

import lyapswitch as ls
from lyapswitch.core.errors import InputError
from lyapswitch.core.questions.problem import Problem, load
from lyapswitch.falsification import Depth, Witness, find_witness
from lyapswitch.falsification.confirm.kinds import CONFIRMATIONS
from lyapswitch.falsification.confirm.sides import by_sides
from lyapswitch.falsification.confirm.witness_data import Claim, Leg

FAULTS = Path(__file__).parents[1] / "faults"
PROBLEMS = {
    "cycle": load("dwell_time").replace(dwell=2.7),
    "cone": load("branicky_unstable"),
    "slide": load("sliding_unstable"),
    "spiral": Problem(
        states=["x", "y", "z"],
        domain={"ball": 1},
        modes={
            "up": {"dynamics": ["0.1*x - y", "x", "-abs(x) - abs(y)"], "where": "z >= 0"},
            "down": {"dynamics": ["0.1*x - y", "x", "abs(x) + abs(y)"], "where": "z <= 0"},
        },
        switching="arbitrary",
    ),
    "range": load("pendulum_uncertain").replace(parameters={"G": [-1, 1]}),
    "point": load("pendulum").replace(domain={"ball": 4}),
    "orbit": load("van_der_pol").replace(goal=None),
}


@pytest.fixture(scope="module")
def texts():
    return {name: find_witness(p, Depth.THOROUGH, seed=0, deadline=math.inf).to_json() for name, p in PROBLEMS.items()}


def edited(text, keys, value, folder):
    content = place = json.loads(text)
    for key in keys[:-1]:
        place = place[key]
    place[keys[-1]] = value
    (folder / "witness.json").write_text(json.dumps(content))
    return Witness.load(folder / "witness.json")


@pytest.mark.parametrize(
    ("name", "keys", "value"),
    [
        ("cycle", ("problem", "dwell"), "2.71"),
        ("cycle", ("problem", "dwell"), "minimize"),
        ("cycle", ("problem", "modes", "one", "where"), "x1 >= 0"),
        ("cycle", ("legs", 0, "duration"), 9.0),
        ("cycle", ("legs", 0, "switch"), None),
        ("cone", ("problem", "modes", "one", "A"), [[-50, 10], [-100, -50]]),
        ("cone", ("problem", "modes", "one", "where"), "x1*x2 <= 0 and (x1 + x2)^2 >= 1e-8*x1^2"),
        ("cone", ("problem", "dwell"), "0.05"),
        ("slide", ("problem", "dwell"), "0.001"),
        ("slide", ("point",), ["-1", "0"]),
        ("spiral", ("problem", "dwell"), "0.001"),
        ("spiral", ("problem", "modes", "up", "dynamics", 2), "-abs(x) + 1e-6*abs(y)"),
        ("spiral", ("problem", "modes", "up", "where"), "z >= 0 and abs(x) >= 1e-7*y"),
        ("spiral", ("problem", "modes", "up", "where"), "z <= 0"),
        ("range", ("problem", "parameters", "G"), ["0.5", "1"]),
        ("range", ("parameters", "G"), "1"),
        ("range", ("parameters",), {}),
        ("point", ("point",), ["0", "0"]),
        ("point", ("problem", "domain", "ball"), "3"),
        ("point", ("problem", "goal"), "region"),
        ("point", ("problem", "modes", "light", "dynamics", "s"), "v + 0*log(3 - abs(s))"),
        ("orbit", ("point",), ["1", "0"]),
        ("orbit", ("legs", 0, "duration"), 1e-12),
        ("orbit", ("problem", "domain"), {"ball": "2.8"}),
    ],
)
def test_an_edited_witness_does_not_replay(texts, tmp_path, name, keys, value):
    assert edited(texts[name], ("name",), "renamed", tmp_path).replay()
    assert not edited(texts[name], keys, value, tmp_path).replay()


@pytest.mark.parametrize("kind", CONFIRMATIONS)
@pytest.mark.parametrize("name", ["cycle", "cone", "slide"])
def test_no_kind_of_claim_holds_for_a_stable_problem(texts, tmp_path, name, kind):
    content = json.loads(texts[name]) | {"kind": kind}
    for mode in content["problem"]["modes"].values():
        mode["A"] = [[-1, 2], [-2, -1]]
    assert not edited(json.dumps(content), ("kind",), kind, tmp_path).replay()


@pytest.mark.parametrize(
    ("keys", "value", "cause"),
    [
        (("format",), "other", "not a witness"),
        (("format_version",), 99, "version 99"),
        (("kind",), "hunch", "unknown value"),
        (("legs",), [], "at least one leg"),
        (("legs", 0, "mode"), "three", "unknown mode"),
        (("legs", 0, "switch"), 7, "index"),
        (("legs", 0, "duration"), math.nan, "expected a time"),
        (("point",), ["1"], "expected 2 numbers"),
        (("point",), ["1", "print(1)"], "expected a number"),
        (("problem", "states"), [], "at least one state"),
    ],
)
def test_a_damaged_file_names_its_fault(texts, tmp_path, keys, value, cause):
    with pytest.raises(InputError, match=cause):
        edited(texts["cone"], keys, value, tmp_path)


def test_a_missing_or_garbled_file_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        Witness.load(tmp_path / "none.json")
    (tmp_path / "half.json").write_text('{"format": ')
    with pytest.raises(InputError, match="not JSON"):
        Witness.load(tmp_path / "half.json")


def line(dynamics, **keys):
    return Problem(states=["x"], domain={"ball": 2}, modes={"m": {"dynamics": [dynamics]}}, **keys)


@pytest.mark.parametrize(("dwell", "true"), [(0, True), (0.1, False), ("minimize", False)])
def test_an_escape_slides_only_where_no_dwell_time_forbids_it(dwell, true):
    problem = load("sliding_unstable").replace(dwell=dwell)
    assert Witness(problem, Claim("escape", (Leg(next(iter(problem.modes))),), ("1", "0"))).replay() == true


@pytest.mark.parametrize(
    ("taken", "dynamics", "true"),
    [
        ({}, "(k - 3.1)*x", True),
        ({"pi": 100}, "(k - 5)*x", False),
        ({"pi": 0}, "(k - 3.1)*x", True),
        ({"pi": 100, "π": 100}, "(k - 5)*x", False),
    ],
)
def test_a_parameters_value_is_not_read_in_the_users_names(taken, dynamics, true):
    problem = line(dynamics, parameters=taken | {"k": [3, 4]})
    assert Witness(problem, Claim("linearisation", (Leg("m"),)), {"k": "pi"}).replay() == true


def test_a_parameter_is_held_however_its_name_is_spelled():
    problem = line("\N{MICRO SIGN}*x", parameters={"\N{MICRO SIGN}": [-1, 1]})
    assert find_witness(problem, Depth.THOROUGH, seed=0, deadline=math.inf).replay()


@pytest.mark.parametrize("point", ["0.99/0.995", "198/199", "0.9949748743718593"])
def test_the_value_between_a_reset_and_its_step_is_no_state(point):
    problem, claim = (
        load(FAULTS / "between_reset_and_step.yaml"),
        Claim("periodic point", (Leg("only", 1, 0),), (point,)),
    )
    assert not Witness(problem, claim).replay()
    witness = Witness(problem.replace(exclude=0.004), claim)
    assert witness.replay()
    assert "x = 0.0049749 " in witness.description
    assert witness.trajectory.states.max() < 0.005


@pytest.mark.parametrize(("term", "true"), [("0*x", True), ("sqrt(0.5 - x)*0", False), ("(x - 1)/(x - 1) - 1", False)])
def test_no_witness_rests_on_an_undefined_term(term, true):
    assert Witness(line(f"x^2 - x + {term}"), Claim("equilibrium", (Leg("m", 1),), ("1",))).replay() == true


@pytest.mark.parametrize(
    ("name", "claim"),
    [
        ("narrow_strip", Claim("closed orbit", (Leg("only", 2 * math.pi),), ("0.6", "0"))),
        ("narrow_strip", Claim("closed orbit", (Leg("only", 2 * math.pi),), ("0.3", "0.4"))),
        ("thin_sector", Claim("escape", (Leg("only"),), ("1", "0"))),
        ("thin_sector", Claim("escape", (Leg("only", 2 * math.pi, surface=True),), ("1", "0"))),
        ("slow_turn", Claim("escape", (Leg("up"),), ("1", "1"))),
        ("slow_turn", Claim("escape", (Leg("up", 1),), ("1", "1"))),
    ],
)
def test_a_witness_that_misses_a_thin_or_slow_feature_does_not_replay(name, claim):
    assert not Witness(load(FAULTS / f"{name}.yaml"), claim).replay()


def test_what_is_only_observed_is_undecided_with_its_trajectory():
    dynamics = ["y", "-x - 0.3*y + 0.3*y^3 + 0.01*x*sqrt(abs(y))"]  # not Lipschitz, so no flow across y = 0 is enclosed
    result = ls.certify(
        Problem(states=["x", "y"], domain={"ball": 2}, modes={"m": {"dynamics": dynamics}}),
        candidate="quadratic",
        workers=0,
    )
    assert (result.verdict, result.witness, result.observation.kind) == ("undecided", None, "closed orbit")
    assert "probably unstable" in result.summary()
    assert result.rounds
    assert result.trajectory.states[-1] == pytest.approx(result.trajectory.states[0], abs=1e-6)
    assert any("probably unstable" in text.get_text() for text in result.plot().texts)


@pytest.mark.parametrize(
    ("time", "field", "kind", "point"),
    [
        ("continuous", "-x^2", "ray", ("-1",)),
        ("continuous", "-x^2", "weak instability", ()),
        ("continuous", "-abs(x)", "escape", ("-1",)),
        ("discrete", "x - x^2/2", "ray", ("-1",)),
        ("discrete", "x - x^2/2", "weak instability", ()),
        ("discrete", "x - abs(x)/2", "escape", ("-1",)),
    ],
)
def test_an_escape_beyond_the_wall_on_which_the_equilibrium_lies_refutes_nothing(time, field, kind, point):
    def replays(side):
        problem = Problem(states=["x"], time=time, domain={"box": {"x": side}}, modes={"only": {"dynamics": [field]}})
        return Witness(problem, Claim(kind, (Leg("only", 1.0),), point), {}).replay()

    assert [replays(side) for side in ([0, 1], [-1, 0], [-1, 1])] == [False, True, True]


@pytest.mark.parametrize("kind", ["sliding ray", "sliding spiral"])
@pytest.mark.parametrize(
    ("left", "right", "slides"),
    [("x <= 0", "x >= 0", True), ("x <= 0", "x >= -2", False), ("x <= 2", "x >= -2", False)],
)
def test_the_surface_of_a_sign_does_not_force_two_modes_to_slide(kind, left, right, slides):
    """Each mode spirals inward, and crosses x = 0 unless its `where` ends there. Their blend on it grows."""
    modes = {
        "a": {"dynamics": ["y - 2*x", "0.5*y - 4*x + 0.01*x*sign(x)"], "where": left},
        "b": {"dynamics": ["-y - 2*x", "0.5*y + 4*x + 0.01*x*sign(x)"], "where": right},
    }
    switching = [{"from": source, "to": target, "when": "x == 0"} for source, target in ("ab", "ba")]
    problem = Problem(states=["x", "y"], domain={"ball": 1}, modes=modes, switching=switching)
    ends = [(switch.source, switch.target) for switch in by_sides(problem.system).switches]
    pair = "a, with sign(x) = -1", "b, with sign(x) = 1"
    legs = tuple(Leg(way[0], 1.0, ends.index(way)) for way in (pair, pair[::-1]))
    assert Witness(problem, Claim(kind, legs, ("0", "1"))).replay() == slides


@pytest.mark.parametrize(("degree", "escapes"), [("1", True), ("1 + 1e-20", False)])
def test_a_degree_that_only_rounds_to_one_is_not_the_same_at_every_scale(degree, escapes):
    problem = line(f"2*abs(x)^({degree})", time="discrete", goal="region")
    assert Witness(problem, Claim("escape", (Leg("m", 1.0),), ("1",))).replay() == escapes
