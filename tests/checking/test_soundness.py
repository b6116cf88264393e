"""Certificates written by hand, in pairs: a true one, and one that is false in just one of the theorem's conditions."""

import json

import pytest

import lyapswitch as ls


def quadratic(*rows):
    return {"kind": "quadratic", "weights": [row if isinstance(row, list) else [row] for row in rows]}


def polynomial(*terms):
    """In one state. A term is a weight, a power of x, and a power of the part of the dwell time that is left."""
    powers, weights = [[*term[1:], 0] for term in terms], [term[0] for term in terms]
    return {"kind": "polynomial", "basis": [[1]], "flow": [[0]], "powers": powers, "weights": weights}


def case(rate="-x", *, local=None, functions=None, serves=None, level=0.9, inner=2e-4, hole=0.01, radius=0.02, **keys):
    problem = {"states": ["x"], "domain": {"ball": 1}, "modes": {"a": {"dynamics": [rate]}}} | keys
    family = {"functions": functions or [quadratic(1)], "modes": serves or {name: [0] for name in problem["modes"]}}
    return {
        "format": "lyapswitch certificate",
        "format_version": 1,
        "problem": problem,
        "level": level,
        "inner_level": inner,
        "hole": hole,
        "dwell": keys.get("dwell"),
        **family,
        "bound": 0 if local else radius,
        "local": local and {"radius": radius, **family, **({} if local is True else {"functions": local})},
    }


def jump(reset, when=None):
    return [{"from": "a", "to": "a", "reset": {"x": reset}} | ({"when": when} if when else {})]


def spike(height):
    return f"x*({height}*exp(-(1e9*(x - 0.3))^2) - 1)"


def boxed(level, low, high):
    return case(level=level, domain={"box": {"x": [low, high]}})


def escaping(level, **keys):
    """V = x² − x⁴/4 is negative at 2.1, so a jump from 0.5 to there decreases it."""
    return case(functions=[polynomial((1, 2, 0), (-0.25, 4, 0))], level=level, **keys)


def stepping_out(level):
    modes = {"a": {"A": [[0.5]]}, "b": {"dynamics": [2.1], "where": "0.5 <= x <= 0.6"}}
    return escaping(level, time="discrete", modes=modes, switching="arbitrary")


def kicked(dwell, level=0.19, reset="2*x", radius=0.04):
    functions = [polynomial((1, 2, 0), (-0.8, 2, 1))]
    return case(switching=jump(reset), dwell=dwell, functions=functions, level=level, radius=radius, local=True)


def kicked_in_steps(dwell, level=0.1, weight=0.4):
    family = {"functions": [quadratic(1), quadratic(weight)], "serves": {"a": [0, 1]}}
    return case("x/2", time="discrete", switching=jump("3*x"), dwell=dwell, level=level, radius=0.04, **family)


def switched(weight, time="continuous"):
    mode = {"A": [[0.5 if time == "discrete" else -1]]}
    family = {"functions": [quadratic(1), quadratic(weight)], "serves": {"a": [0], "b": [1]}}
    switching = [{"from": "a", "to": "b"}]
    return case(time=time, modes={"a": mode, "b": mode}, switching=switching, inner=5e-4, radius=0.03, **family)


def piecewise(rate, where="x >= 0", **keys):
    modes = {"a": {"A": [[-1]], "where": "x <= 0"}, "b": {"dynamics": [rate], "where": where}}
    return case(modes=modes, switching="arbitrary", **keys)


def sliding(*functions):
    modes = {"a": {"A": [[-1, 0], [-1, -1]], "where": "y >= 0"}, "b": {"A": [[-1, 0], [1, -1]], "where": "y <= 0"}}
    family = {"functions": list(functions), "serves": {"a": [0], "b": [len(functions) - 1]}}
    return case(states=["x", "y"], modes=modes, switching="arbitrary", **family)


def stuck(where):
    modes = {"a": {"A": [[-1, 1], [-1, -1]], "where": "y >= 0"}, "b": {"A": [[-1, 2], [-2, -1]], "where": where}}
    return case(
        states=["x", "y"], modes=modes, switching="arbitrary", functions=[quadratic([1, 0], [0, 1])], local=True
    )


def in_region(level, goal="region"):
    return case("x^3 - x", domain={"ball": 2}, goal=goal, level=level, local=True)


def clocked_pair(weight):
    modes, functions = {name: {"A": [[-1]]} for name in "ab"}, [polynomial((1, 2, 0), (weight, 2, 1))]
    return case(modes=modes, switching="arbitrary", dwell=1, functions=functions, level=0.8)


def alternating(weight):
    """Each step lands outside its own mode's `where`, and that is where the switch is made."""
    modes = {"a": {"A": [[-0.5]], "where": "x >= 0"}, "b": {"A": [[-0.6]], "where": "x <= 0"}}
    family = {"functions": [quadratic(1), quadratic(weight)], "serves": {"a": [0], "b": [1]}}
    return case(time="discrete", modes=modes, switching="arbitrary", inner=5e-4, radius=0.03, **family)


def first_step(gain):
    """One function serves on both sides of the switch, but another serves the step that would follow a wait."""
    modes = {"a": {"A": [[0.5, 0], [0, 0.5]]}, "b": {"A": [[0, gain], [0.1, 0]]}}
    functions = [quadratic([1, 0], [0, 1]), quadratic([0.25, 0], [0, 1])]
    keys = {"states": ["x", "y"], "time": "discrete", "dwell": 2, "switching": [{"from": "a", "to": "b"}]}
    return case(modes=modes, functions=functions, serves={"a": [0, 0], "b": [1, 0]}, level=0.2, radius=0.04, **keys)


def out_of_a_box(side, level):
    return escaping(level, domain={"box": {"x": [-1, 1]}}, switching=jump(2.1 * side, "x == 0.5"))


ORDER = "order of the radii and levels"
PAIRS = {
    "level on a ball": (case(level=0.999999), case(level=1.000001), "edge"),
    "level on the low side": (boxed(0.99, -1, 2), boxed(1.01, -1, 2), "edge"),
    "level on the high side": (boxed(0.99, -2, 1), boxed(1.01, -2, 1), "edge"),
    "inner level": (case(inner=1.0001e-4), case(inner=0.9999e-4), "hole"),
    "bound": (case(radius=0.01415), case(radius=0.01414), "bound"),
    "inner level over the level": (case(level=2.1e-4), case(level=1.9e-4), ORDER),
    "hole over `exclude`": (case(hole=0.011, exclude=0.011), case(hole=0.011), ORDER),
    "negative bound": (case(), case(radius=-0.02), ORDER),
    "negative hole": (case(), case(hole=-0.01), ORDER),
    "thin violation": (case(spike(0.999)), case(spike(1.001)), "decrease"),
    "step that grows": (case("-0.999*x", time="discrete"), case("-1.001*x", time="discrete"), "decrease"),
    "range": (case("-p*x", parameters={"p": [1e-6, 1]}), case("-p*x", parameters={"p": [-1e-6, 1]}), "decrease"),
    "switch": (switched(0.999), switched(1.001), "switch"),
    "switch and step": (switched(3.99, "discrete"), switched(4.01, "discrete"), "switch"),
    "reset": (case(switching=jump("-0.999*x")), case(switching=jump("-1.001*x")), "switch"),
    "reset out of the domain": (*(escaping(c, switching=jump(2.1, "x == 0.5")) for c in (0.23, 0.24)), "stay"),
    "step out of the domain": (stepping_out(0.23), stepping_out(0.24), "stay"),
    "reset out and step back in": (kicked_in_steps(2, level=0.11), kicked_in_steps(2, level=0.112), "stay"),
    "reset out of the hole": (*(case(switching=jump(x, "x == 0.005")) for x in (0.014, 0.015)), "hole"),
    "step out of the hole": (
        *(case(f"x/2 + {size}*exp(-(1000*x)^2)", time="discrete") for size in (0.013, 0.015)),
        "hole",
    ),
    "instability in the hole": (case("1e-6*x - x^3"), case("1e-6*x - x^3", local=True), "decrease"),
    "tiny instability": (case("-x^3", local=True), case("1e-30*x - x^3", local=True), "decrease"),
    "reset that grows in the hole": (
        *(case(switching=jump("1.1*x", "abs(x) <= 1e-6"), local=local) for local in (None, True)),
        "switch",
    ),
    "local function that is not positive": (case(local=[quadratic(2)]), case(local=[quadratic(-2)]), "positive"),
    "equilibrium off by 1e-20": (case("1e-20 - x"), case("1e-20 - x", local=True), "rest"),
    "reset off by 1e-20": (*(case(switching=jump(1e-20, "x == 0"), local=local) for local in (None, True)), "rest"),
    "dwell time": (kicked(2.01), kicked(1.99), "decrease"),
    "jump after the dwell time": (kicked(3, reset="2.23*x"), kicked(3, reset="2.24*x"), "switch"),
    "level at every clock": (kicked(3, level=0.199), kicked(3, level=0.201), "edge"),
    "bound at every clock": (kicked(3, radius=0.0317), kicked(3, radius=0.0316), "bound"),
    "flow after the dwell time": (
        *(case(rate, dwell=1, functions=[polynomial((1, 2, 0), (0.5, 2, 1))]) for rate in ("-x/100", "x/100")),
        "decrease",
    ),
    "dwell steps": (kicked_in_steps(2), kicked_in_steps(1), "switch"),
    "step while waiting": (kicked_in_steps(2, weight=0.26), kicked_in_steps(2, weight=0.24), "decrease"),
    "where": (piecewise("-abs(x)"), piecewise("-abs(x)", "x >= -0.011"), "decrease"),
    "sliding": (
        sliding(quadratic([1, 0], [0, 1])),
        sliding(quadratic([1, 0], [0, 1]), quadratic([1.01, 0], [0, 1])),
        "switch",
    ),
    "switch that restarts a shared clock": (clocked_pair(-0.1), clocked_pair(0.1), "switch"),
    "switch from outside `where`": (alternating(2.77), alternating(2.78), "switch"),
    "first step after a switch": (first_step(0.99), first_step(1.01), "switch"),
    "local function past the hole": (
        *(case(local=[polynomial((1, 2, 0), (-k, 4, 0))]) for k in (1240, 1260)),
        "decrease",
    ),
    "reset below a box": (out_of_a_box(-1, 0.23), out_of_a_box(-1, 0.24), "stay"),
    "reset above a box": (out_of_a_box(1, 0.23), out_of_a_box(1, 0.24), "stay"),
    "stuck": (stuck("y <= 0"), stuck("y >= 0"), "exit"),
    "region": (in_region(0.999), in_region(1.001), "decrease"),
    "goal": (in_region(0.5), in_region(0.5, "domain"), "decrease"),
}


@pytest.fixture
def check(tmp_path):
    def check(data):
        (tmp_path / "certificate.json").write_text(json.dumps(data))
        return ls.Certificate.load(tmp_path / "certificate.json").check(workers=0, timeout=60)

    return check


@pytest.mark.parametrize("name", PAIRS)
def test_the_true_one_is_certified_and_the_false_one_is_not(check, name):
    true, false, condition = PAIRS[name]
    assert (result := check(true)).verdict == "certified", result.reason
    assert (result := check(false)).verdict != "certified" and result.certificate is None
    assert condition in {found.condition for found in result.counterexamples}


@pytest.mark.parametrize(
    "rate", ["-x^3/x^2", "-x + 0*log(0.9 - x)", "-x + 0/(x - 0.123)", "0*sqrt(1 - 1e-30 - x^3) - x"]
)
def test_an_undefined_term_is_bad_input_even_if_it_cancels(check, rate):
    assert check(case("0*sqrt(1.001 - x^3) - x")).verdict == "certified"
    with pytest.raises(ls.InputError, match="undefined"):
        check(case(rate))


@pytest.mark.parametrize("weight", [1e308, -1e308, 5e-324, 0])
def test_overflow_and_underflow_prove_nothing(check, weight):
    assert check(case("10*x", functions=[quadratic(weight)], level=1e299, inner=1e298, radius=2)).verdict != "certified"


def test_the_region_is_the_domain_under_the_level_where_the_mode_is_active(check):
    certificate = check(piecewise("-x", level=0.25)).certificate
    assert certificate.contains("b", [[-0.1], [0.1], [0.4999], [0.5001]]).tolist() == [False, True, True, False]
    certificate = check(escaping(0.5)).certificate
    assert certificate.value("a", [[2.1]]) < 0 and not certificate.contains("a", [[2.1]])


@pytest.mark.parametrize(
    ("rate", "limit"), [("1e-20 - x", 1e-20), ("1e-9*x - x^3", 3.1e-5), ("-x*(x^2 - 1e-14)^2", 1e-7)]
)
def test_certify_never_claims_convergence_that_fails_deep_in_the_hole(rate, limit):
    """Motions from x = 0.5 end at or just above the limit."""
    result = ls.certify(ls.Problem(**case(rate)["problem"]), workers=0, candidate="quadratic", timeout=60)
    assert result.verdict != "certified" or result.certificate.ultimate["x"][1] >= limit
