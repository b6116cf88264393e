"""`let`, the functions that are formulas in others, commas in calls, and problems with no domain."""

import math

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.taylor.tape import Tape

HEAD = "states: [x, y]\ndomain: {ball: 2}\n"


def load(tmp_path, text):
    (tmp_path / "p.yaml").write_text(text)
    return ls.load(tmp_path / "p.yaml")


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("sat(x, -1, 0.5)", lambda x: min(max(x, -1), 0.5)),
        ("sat(sat(x,-1,1), -1, max(x, 0))", lambda x: min(max(x, -1), 1)),
        ("relu(x)", lambda x: max(x, 0)),
        ("sigmoid(x)", lambda x: 1 / (1 + math.exp(-x))),
        ("sinh(x)", math.sinh),
        ("cosh(x)", math.cosh),
        ("atan(9*x)", lambda x: math.atan(9 * x)),
        ("asin(x/2)", lambda x: math.asin(x / 2)),
        ("acos(x/1.9)", lambda x: math.acos(x / 1.9)),
    ],
)
@pytest.mark.parametrize("form", ["{{x: {0}, y: {0}}}", "[{0}, {0}]"])
def test_functions_have_their_values_and_need_no_quotes(tmp_path, text, function, form):
    system = load(tmp_path, HEAD + f"modes:\n  a: {{dynamics: {form.format(text)}}}").system
    x = np.linspace(-1.9, 1.9, 11)
    values = Tape(system.modes["a"].field)(system.points(np.c_[x, x]))
    assert values == pytest.approx(np.array([[function(v)] * 2 for v in x]), abs=1e-6)


def test_a_name_stands_for_its_text(tmp_path):
    named = load(tmp_path, HEAD + "let: {e: x - y, u: 2*e}\nmodes: {a: {dynamics: [u, -e], where: e <= 1}}")
    plain = load(tmp_path, HEAD + "modes: {a: {dynamics: [2*x - 2*y, y - x], where: x - y <= 1}}")
    assert (named.modes["a"].field, named.modes["a"].where) == (plain.modes["a"].field, plain.modes["a"].where)


def test_a_name_need_be_defined_only_where_it_is_used(tmp_path):
    text = HEAD + "let:\n  r: log(x)\n  s: r - r\nswitching: arbitrary\nmodes:\n  a: {dynamics: [-x, -y]}\n"
    candidate = dict.fromkeys("ab", "x^2 + y^2")
    good = load(tmp_path, text + "  b: {dynamics: [s - x, -y], where: x >= 1}")
    assert ls.verify(good, candidate, workers=0).verdict == "holds"
    with pytest.raises(ls.InputError, match=r"line 4, let\.r"):
        ls.verify(load(tmp_path, text + "  b: {dynamics: [s - x, -y]}"), candidate, workers=0)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x: 1", "already the name"),
        ("u: u + 1", "unknown name 'u'"),
        ("u: sat(x, 1, -1)", "low end is above"),
        ("u: sat(x, 1)", "three arguments"),
        ("u: tanhh(x)", "the functions are"),
        ("u: ln(x)", r"write log\("),
    ],
)
def test_a_bad_definition_names_its_line(tmp_path, line, message):
    with pytest.raises(ls.InputError, match=f"line 4, .*{message}"):
        load(tmp_path, HEAD + f"let:\n  {line}\nmodes: {{a: {{dynamics: [-x, -y]}}}}")


def test_a_hint_does_not_offer_another_state():
    with pytest.raises(ls.InputError, match="expected one of"):
        ls.Problem(states=["pos1", "pos2"], domain={"ball": 1}, modes={"a": {"dynamics": ["pos3", "0"]}})


@pytest.mark.parametrize(
    ("mode", "keys", "homogeneous"),
    [
        ({"dynamics": ["-x + abs(y)", "0"], "where": "x*y <= 0"}, {"time": "discrete"}, True),
        ({"dynamics": ["-x^3", "-x*y^2"]}, {}, True),
        ({"dynamics": ["1 - x", "-y"]}, {"equilibrium": [1, 0]}, True),
        ({"dynamics": ["-x^3", "-y^3"]}, {"time": "discrete"}, False),
        ({"dynamics": ["-x^3", "-y^3"]}, {"dwell": 1}, False),
        ({"dynamics": ["-x^3", "-y"]}, {}, False),
        ({"dynamics": ["-sin(x)", "-y"]}, {}, False),
        ({"dynamics": ["-x + 0*log(2 - x)", "-y"]}, {}, False),
        ({"dynamics": ["-x", "-y"], "where": "x <= 5"}, {}, False),
        ({"dynamics": ["-x", "-y"]}, {"switching": [{"from": "a", "to": "a", "reset": {"x": "x^2"}}]}, False),
    ],
)
def test_only_a_homogeneous_system_needs_no_domain(mode, keys, homogeneous):
    if homogeneous:
        assert ls.Problem(states=["x", "y"], modes={"a": mode}, **keys).system.is_global
    else:
        with pytest.raises(ls.InputError, match="'domain' is missing; only a homogeneous"):
            ls.Problem(states=["x", "y"], modes={"a": mode}, **keys)
