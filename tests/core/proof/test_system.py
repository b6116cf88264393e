"""Terms that are undefined, systems that get stuck, and modes that do not rest."""

import itertools

import pytest

import lyapswitch as ls
from lyapswitch.core.expressions.graph import number
from lyapswitch.core.proof.assignment import FunctionAssignment, Location
from lyapswitch.core.proof.continuation import continuation
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.proof.prover import Prover
from lyapswitch.core.proof.searcher import LocalSearcher
from lyapswitch.core.questions.stability import decay, rest

TURNING, RISING = {"A": [[-1, 1], [-1, -1]]}, {"dynamics": {"x": "-x", "y": "abs(x) - y"}}


def system_of(**keys):
    return ls.Problem(**{"states": ["x", "y"], "domain": {"ball": 1}} | keys).system


def proved(system, obligations):
    return not Prover(system, LocalSearcher()).failures(obligations, 100_000)


@pytest.mark.parametrize(
    ("term", "defined"),
    [
        ("x/x", False),
        ("0*log(x)", False),
        ("1/x - 1/x", False),
        ("(1/x)^0", False),
        ("sqrt(x)^2", False),
        ("x^-2", False),
        ("x^y", False),
        ("(x^2)^-0.5", False),
        ("tan(2*x)", False),
        ("1/(x - 1)", False),
        ("1/((x - 0.3)^2 + (y - 0.1)^2)", False),
        ("log(x + 1)", False),
        ("sqrt(x + 0.999999999999)", False),
        ("sqrt(max(x, y))", False),
        ("sqrt(min(0, x))", False),
        ("1/(p - 1.5)", False),
        ("tan(1.5*x)", True),
        ("sqrt(x + 1)", True),
        ("sqrt(x^2 + y^2)", True),
        ("sqrt(max(0, x))", True),
        ("log(1.5 + x + y)", True),
        ("1/(p + x*y)", True),
    ],
)
def test_definedness_is_proved_for_the_text_as_written(term, defined):
    mode = {"dynamics": [term, 0]}
    for keys in (
        {"modes": {"a": mode}},
        {"modes": {"a": TURNING}, "switching": [{"from": "a", "to": "a", "reset": {"y": term}}]},
        {"modes": {"a": TURNING, "b": TURNING}, "switching": [{"from": "a", "to": "b", "when": f"{term} <= y"}]},
    ):
        system = system_of(parameters={"p": [1, 2]}, **keys)
        assert proved(system, definedness(system)) == defined


@pytest.mark.parametrize(("where", "defined"), [("x >= 0.1", True), ("x > 0", False), ("x >= 0.1 or y >= 0.5", False)])
def test_dynamics_need_be_defined_only_where_the_mode_is_active(where, defined):
    system = system_of(modes={"a": {"dynamics": ["log(x)", 0], "where": where}})
    assert proved(system, definedness(system)) == defined


@pytest.mark.parametrize(("low", "defined"), [(0.5, True), (0, False)])
def test_a_parameter_must_be_defined_over_the_ranges_that_it_uses(low, defined):
    system = system_of(parameters={"m": [low, 2], "k": "1/m"}, modes={"a": TURNING})
    assert proved(system, definedness(system)) == defined


UPPER, LOWER = {"where": "y >= 0"}, {"where": "y <= 0"}
LEFT, DOWN = {"dynamics": [-1, 0]}, {"dynamics": [0, -1]}
CORNER, BELOW = {"where": "x >= 0.5 and y >= 0.5"}, "x >= 0 and y <= 0"


def switch(**keys):
    return [{"from": "a", "to": "b"} | keys]


@pytest.mark.parametrize(
    ("modes", "switching", "free"),
    [
        ([TURNING | UPPER], [], False),
        ([RISING | UPPER], [], True),
        ([RISING | LOWER], [], False),
        ([{"A": [[-1, 1], [0, -1]]} | UPPER], [], True),
        ([{"A": [[-1, 1], [1e-20, -1]]} | UPPER], [], False),
        ([{"dynamics": ["-x", "-sqrt(abs(y))"]} | UPPER], [], False),
        ([TURNING | {"where": "y == 0"}], [], False),
        ([TURNING | {"where": "x^2 + y^2 <= 0.25"}], [], True),
        ([TURNING | {"where": "x^2 + y^2 >= 0.25"}], [], False),
        ([TURNING | UPPER, TURNING | LOWER], "arbitrary", True),
        ([TURNING | UPPER, TURNING | {"where": "y <= -1e-20"}], "arbitrary", False),
        ([TURNING | UPPER, TURNING | LOWER], switch(), False),
        ([TURNING | UPPER, TURNING], switch(when="y == 0"), True),
        ([TURNING | UPPER, TURNING], switch(when="x >= 0"), True),
        ([TURNING | UPPER, TURNING], switch(when="x <= 0.5"), False),
        ([TURNING | UPPER, TURNING], switch(when="p >= 1.5"), False),
        ([TURNING | UPPER, RISING | UPPER], switch(when="y == 0"), True),
        ([TURNING | UPPER, {"A": [[-1, 0], [0, 0]], "where": "y == 0"}], switch(), True),
        ([TURNING | UPPER], switch(to="a", when="y == 0", reset={"x": "-x/2"}), True),
        ([TURNING | UPPER], switch(to="a", reset={"y": "y - 1"}), False),
        # Each may switch to the other, or to itself, but neither can go on.
        ([TURNING | UPPER, {"A": [[-1, 2], [-2, -1]]} | UPPER], "arbitrary", False),
        ([TURNING | UPPER], switch(to="a", reset={"x": "x + 0/(2 + x)"}), False),
        ([TURNING | {"where": "y == 0"}] * 2, "arbitrary", False),
        # Each leaves the corner through the wall that the other runs along.
        ([LEFT | CORNER, DOWN | CORNER], "arbitrary", False),
        ([LEFT | CORNER, DOWN | CORNER, {"dynamics": [1, 1]} | CORNER], "arbitrary", True),
        ([LEFT | CORNER, DOWN | CORNER, TURNING], [*switch(), *switch(**{"from": "b", "to": "c"})], True),
        # Sliding along y = 0 meets the wall x = 0, which both fields leave inward, or else outward.
        (
            [{"dynamics": [1, -1], "where": "x >= 0 and y >= 0"}, {"dynamics": [1, 1], "where": BELOW}],
            "arbitrary",
            True,
        ),
        (
            [{"dynamics": [0, -1], "where": "x >= 0 and y >= 0"}, {"dynamics": [0, 1], "where": BELOW}],
            "arbitrary",
            True,
        ),
        ([DOWN | UPPER, {"dynamics": [0, 1], "where": "y <= 0 and x <= 0.5"}], "arbitrary", False),
        (
            [TURNING | UPPER, TURNING | LOWER],
            [*switch(when="y <= 0"), {"from": "b", "to": "a", "when": "y >= 0"}],
            True,
        ),
    ],
)
def test_flows_that_get_stuck(modes, switching, free):
    system = system_of(parameters={"p": [1, 2]}, modes=dict(zip("abc", modes, strict=False)), switching=switching)
    assert proved(system, continuation(system, system.dwell)) == free


@pytest.mark.parametrize(
    ("factor", "second", "dwell", "free"),
    [
        (0.5, "y <= -0.5", 0, False),
        (-0.5, "y <= 0", 0, True),
        (-0.5, "y <= 0", 1, True),
        (-0.5, "y <= 0", 2, False),
        (0.5, "y <= 0", 2, True),
        (-0.5, "y <= -0.001", 0, False),
    ],
)
def test_steps_that_get_stuck(factor, second, dwell, free):
    step = {"dynamics": ["x/2", f"{factor}*y"]}
    margin = {"dynamics": ["x/2", f"{factor}*y + (x^2 + y^2)/10"]} if factor > 0 else step
    modes = {"a": margin | UPPER, "b": {"dynamics": ["x/2", "-(x^2 + y^2)/10"] if factor > 0 else step["dynamics"]}}
    modes["b"]["where"] = second
    system = system_of(time="discrete", modes=modes, switching="arbitrary", dwell=dwell)
    assert proved(system, continuation(system, system.dwell)) == free


def test_a_dwell_time_may_forbid_the_switch_that_is_needed():
    system = system_of(modes={"a": TURNING | UPPER, "b": TURNING | LOWER}, switching="arbitrary", dwell=0.1)
    assert not proved(system, continuation(system, system.dwell))


@pytest.mark.parametrize("time", ["continuous", "discrete"])
@pytest.mark.parametrize("missing", [None, (3, 2)])
def test_a_grid_of_cells_is_stuck_only_if_one_is_missing(time, missing):
    cuts = [-1, -0.6, -0.2, 0.2, 0.6, 1]

    def side(name, k):
        return " and ".join([f"{name} >= {cuts[k]}"] * (k > 0) + [f"{name} <= {cuts[k + 1]}"] * (k < 4))

    matrix = TURNING["A"] if time == "continuous" else [[0.5, 0.3], [-0.3, 0.5]]
    cells = [cell for cell in itertools.product(range(5), repeat=2) if cell != missing]
    modes = {f"{i}-{j}": {"A": matrix, "where": f"{side('x', i)} and {side('y', j)}"} for i, j in cells}
    system = system_of(time=time, modes=modes, switching="arbitrary")
    assert proved(system, continuation(system, system.dwell)) == (missing is None)
    separate = FunctionAssignment(system, system.dwell, {Location(name): k for k, name in enumerate(modes)})
    switches = [condition for condition in decay(separate, number(0.01)) if condition.name == "switch"]
    assert missing or len(switches) == (144 if time == "continuous" else 600)


@pytest.mark.parametrize(
    ("rate", "rests"),
    [
        ("-x + 1e-20", False),
        ("-x + sin(1e-20)", False),
        ("-x + exp(-1000)", False),
        ("-x + pi - 3.141592653589793", False),
        ("-x + 1e-20*(p - 1.5)", False),
        ("1/(x + 1) - cos(x)", True),
        ("-x + (p + 1)^2 - p^2 - 2*p - 1", True),
        ("-x + sqrt(2)^2 - 2", True),
    ],
)
def test_rest_is_exact(rate, rests):
    for keys in (
        {"modes": {"a": {"dynamics": [rate, 0]}}},
        {"modes": {"a": TURNING}, "switching": switch(to="a", reset={"x": rate})},
    ):
        system = system_of(parameters={"p": [1, 2]}, **keys)
        assert proved(system, rest(system, number(0.25))) == rests


@pytest.mark.parametrize(("radius", "harmless"), [(0.25, True), (0.5, False)])
def test_a_mode_that_does_not_rest_is_harmless_only_outside_the_ball(radius, harmless):
    system = system_of(modes={"a": {"dynamics": [-1, 0], "where": "x >= 0.5"}})
    assert proved(system, rest(system, number(radius))) == harmless


@pytest.mark.parametrize(("end", "goes_on"), [(2, True), (0.5, False)])
def test_an_invariant_may_compare_constants(end, goes_on):
    mode = {"dynamics": {"x": "1", "y": "0"}, "where": f"x <= {end} and sqrt(2) >= 1"}
    system = system_of(modes={"only": mode})
    assert proved(system, continuation(system, number(0))) == goes_on


@pytest.mark.parametrize(
    ("changes", "goes_on"),
    [
        ({}, True),
        ({"dwell": 0.501}, False),
        ({"parameters": {"speed": [1, 2.01]}}, False),
        ({"guard": "x <= -0.49"}, False),
        ({"reset": {"x": "x + 0.01"}}, False),
        ({"own": {"dwell": [0.499, ".inf"]}}, False),
        ({"dwell": {"average": 0.1, "burst": 2}}, False),
    ],
)
def test_a_dwell_time_must_be_over_before_the_wall_is_reached(changes, goes_on):
    keys = {"dwell": 0.499, "parameters": {"speed": [1, 2]}} | changes
    guard, reset, own = keys.pop("guard", "x <= -0.5"), keys.pop("reset", {"x": "x"}), keys.pop("own", {})
    system = system_of(
        modes={
            "up": {"dynamics": ["speed", "-y"], "where": "x <= 0.5"} | own,
            "down": {"dynamics": ["-1", "-y"], "where": "x >= -0.5"},
        },
        switching=[
            {"from": "up", "to": "down", "when": "x >= 0.5"},
            {"from": "down", "to": "up", "when": guard, "reset": reset},
        ],
        **keys,
    )
    assert proved(system, continuation(system, system.dwell)) == goes_on


@pytest.mark.parametrize(("own", "goes_on"), [({}, True), ({"dwell": [1, ".inf"]}, False)])
def test_a_first_stay_waits_if_any_mode_has_its_own_dwell_time(own, goes_on):
    system = system_of(
        modes={"up": {"dynamics": ["1", "-y"], "where": "x <= 0.5"}, "in": TURNING | own},
        switching=[{"from": "up", "to": "in"}],
        dwell="minimize",
    )
    assert proved(system, continuation(system, number(0.1))) == goes_on
