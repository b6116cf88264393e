"""Problem files as people write them."""

import copy
import random

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import ZERO
from lyapswitch.core.proof.assignment import FunctionAssignment, Location, locations
from lyapswitch.core.proof.continuation import continuation
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.stability import confinement, decay, rest
from lyapswitch.core.taylor.tape import Tape, approximate

CLEAN = """\
states: [s, v]
parameters: {k: 0.001, m: [1, 2]}
domain: {ball: 3}
modes:
  light:
    dynamics:
      s: v
      v: -sin(s) - k*v/m
  heavy:
    A: [[0, 1], [-1, -0.5]]
switching:
  - {from: light, to: heavy, when: -2.2 <= s <= -1.8}
  - {from: heavy, to: light, reset: {v: v/2}}
"""


@pytest.fixture
def load(tmp_path):
    def load(*changes):
        text, path = CLEAN, tmp_path / "my problem.yaml"
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        path.write_bytes(text.encode())
        return ls.load(path)

    return load


def meaning(problem):
    switches = [(switch.guard, switch.reset) for switch in problem.switches]
    return (
        [mode.field for mode in problem.modes.values()],
        switches,
        problem.question.system.domain.radius,
        problem.question.exclude,
    )


def renamed(name):
    return [("[s,", f"[{name},"), (" s: v", f" {name}: v"), ("(s)", f"({name})"), (" s <=", f" {name} <=")]


@pytest.mark.parametrize(
    "changes",
    [
        [("states", "\N{ZERO WIDTH NO-BREAK SPACE}states"), ("\n", "\r\n")],
        [("0.001", "1e-3")],
        [("0.001", "'1/1000'"), ("ball: 3", "ball: 6/2")],
        [("light", "on"), ("heavy", "off")],
        [("light", "1"), ("heavy", "1.0")],
        [("light", "null"), ("heavy", "with a space")],
        [("-2.2 <= s <= -1.8", "s ≥ −2.2 and s ≤ −1.8")],
        [("{k:", "{\N{MICRO SIGN}:"), ("k*v", "\N{GREEK SMALL LETTER MU}*v")],
        [("      s: v\n", ""), ("k*v/m\n", "k*v/m\n      s: v\n")],
        [("- k*v/m", "\n        - k*v/m")],
        *map(renamed, ["θ", "x1", "x_2", "lambda", "pi", "E", "I", "y", "on", "e", "sin", "minimize"]),
    ],
)
def test_other_spellings_mean_the_same(load, changes):
    assert meaning(load(*changes)) == meaning(load())


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("domain", "safe", 3, "expected one of"),
        ("domain", "domian", 3, "did you mean 'domain'"),
        ("domain: {ball: 3}", "domain: {ball: 3}\ndomain: {ball: 4}", 4, "given twice"),
        ("{ball: 3}", "3", 3, "`key: value` pairs"),
        ("{ball: 3}", "{ball: 2,5}", 3, "decimal comma"),
        ("{ball: 3}", "{ball: -3}", 3, "must be positive"),
        ("{ball: 3}", "{ball: m}", 3, "must be a constant"),
        ("{ball: 3}", "{box: {s: [1, 2], v: [-1, 1]}}\nequilibrium: [0, 0]", 3, "must lie in the domain"),
        ("{ball: 3}", "{box: {s: [-1, 1]}}", 3, "'v' is missing"),
        ("{ball: 3}", "{ball: 3}\nexclude: 3", 4, "make `exclude` smaller"),
        ("{ball: 3}", "{ball: 3}\ndwell: minimze", 4, "did you mean 'minimize'"),
        ("{ball: 3}", "{ball: 3}\ndwell: -1", 4, "cannot be negative"),
        ("{ball: 3}", "{ball: 3}\ntime: discrete\ndwell: 1.5", 5, "whole number"),
        ("{ball: 3}", "{ball: 3}\ntime: discreet", 4, "did you mean 'discrete'"),
        ("{ball: 3}", "{ball: 3}\nequilibrium: [1, 0]", 11, "write `dynamics` instead"),
        ("[s, v]", "s, v", 1, "a list such as"),
        ("[s, v]", "[s, s]", 1, "given twice"),
        ("[s, v]", "[s, 2v]", 1, "a name is a letter"),
        ("{k:", "{s:", 2, "already the name"),
        ("0.001", "log(1 - pi)", 2, "undefined"),
        ("0.001", "exp(1000)", 2, "too large"),
        ("[1, 2]", "[2, 1]", 2, "write [low, high]"),
        ("[1, 2]", "[0,5, 2]", 2, "decimal point"),
        ("      s: v\n", "", 6, "add a line `s: ...`"),
        ("s: v", "s:", 7, "found nothing"),
        ("k*v", "K*v", 8, "did you mean 'k'"),
        ("k*v", "2v", 8, "write 2*v"),
        ("k*v", "0,1*v", 8, "decimal comma"),
        ("-0.5]]", "-0,5]]", 10, "decimal point"),
        ("A:", "a:", 10, "did you mean 'A'"),
        ("-0.5]]", "-0.5]]\n    where: s <= m", 11, "parameter with a range"),
        ("to: heavy", "to: hevy", 12, "did you mean 'heavy'"),
        ("when:", "guard:", 12, "expected one of: from, to, when, reset"),
        ("-2.2 <= s <= -1.8", "-1.8 <= s <= -2.2", 12, "wrong way round"),
        ("-2.2 <= s <= -1.8", "s^2 < 0", 12, "is empty"),
        ("-2.2 <= s <= -1.8", "", 12, "write one, or remove the key"),
        ("-2.2 <= s <= -1.8", "s", 12, "expected a comparison"),
        ("{v: v/2}", "{w: v/2}", 13, "unknown or repeated state 'w'"),
        (CLEAN[CLEAN.index("switching") :], "", 1, "'switching' is missing"),
    ],
)
def test_mistakes_get_the_line_the_cause_and_the_fix(load, old, new, line, message):
    with pytest.raises(ls.InputError, match=rf"my problem\.yaml, line {line}\b") as caught:
        load((old, new))
    assert message in str(caught.value)


@pytest.mark.parametrize("time", ["continuous", "discrete"])
def test_everything_is_shifted_to_the_equilibrium(time):
    problem = ls.Problem(
        states=["x"],
        time=time,
        parameters={"a": 2, "b": "a^2 - 1"},
        equilibrium={"x": "b"},
        domain={"box": {"x": [2, 7]}},
        modes={"only": {"dynamics": {"x": "x^2"}}},
        switching=[{"from": "only", "to": "only", "when": "x >= 5", "reset": {"x": "x/2"}}],
    )
    (switch,) = problem.question.system.switches
    parts = Tape([*problem.question.system.modes["only"].field, *switch.reset, switch.guard[0][0].expr])(
        np.array([[1.0]])
    )
    assert parts.tolist() == [[16 if time == "continuous" else 13, -1, 1]]
    assert problem.question.system.domain.box.tolist() == [[-1], [4]] and approximate(problem.question.exclude) == 0.01


def chained(step):
    return {"p0": "1 + pi"} | {f"p{k + 1}": step.format(f"p{k}") for k in range(1500)}


TOO_BIG = {
    "states": {"states": [f"x{k}" for k in range(1001)]},
    "modes": {"modes": {k: {"A": [[-1]]} for k in range(201)}},
    "switches": {"switching": [{"from": "a", "to": "a"}] * 5001},
    "parameters": {"parameters": {f"p{k}": 1 for k in range(2001)}},
    "ranges": {"parameters": {f"p{k}": [0, 1] for k in range(17)}},
    "squared parameters": {"parameters": chained("({0}/4.2)^2")},
    "squared numbers": {"parameters": chained("{0}^2") | {"p0": "1.000001"}},
    "nested parameters": {"parameters": chained("sin({0}) + cos({0})")},
    "steps": {"time": "discrete", "dwell": 10**6},
    "domain": {"domain": {"ball": 1e100}},
}


@pytest.mark.parametrize("name", TOO_BIG)
def test_limits(name):
    with pytest.raises(ls.InputError, match="limit"):
        ls.Problem(**{"states": ["x"], "domain": {"ball": 1}, "modes": {"a": {"A": [[-1]]}}} | TOO_BIG[name])


def test_twenty_modes_a_hundred_guards_and_long_expressions():
    series = " + ".join(f"0.00{k}*x^{k % 5}*sin({k}*y)" for k in range(1, 101))
    guards = [
        {"from": k % 20, "to": (k + 1 + k // 20) % 20, "when": f"abs(x - {k}/200) <= 0.1 and (y >= 0.3 or y <= -0.3)"}
        for k in range(100)
    ]
    modes = {k: {"dynamics": [f"-{k + 1}*x + {series}", "-y"]} for k in range(20)}
    problem = ls.Problem(states=["x", "y"], domain={"ball": 1}, modes=modes, switching=guards)
    layout = FunctionAssignment(problem.question.system, ZERO, {Location(str(k)): k for k in range(20)})
    assert len(decay(layout, problem.question.exclude)) == 2 * 20 + 2 * 100


def test_fuzz(load):
    rng, source, read = random.Random(0), load().source, 0
    source |= {"time": "discrete", "equilibrium": [0, 0], "exclude": 0.1, "dwell": 2, "goal": "domain"}
    source["modes"]["heavy"]["where"] = "s >= -1"
    junk = [
        None,
        [],
        {},
        [[]],
        [1, 2],
        {"v": 1},
        {"<<": 1},
        "s",
        "m",
        "0",
        "-1",
        "1/s",
        "1e299",
        "1e-400",
        "pi",
        "v > 0",
    ]
    for _ in range(700):
        keys = parent = copy.deepcopy(source)
        while True:
            key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not isinstance(parent[key], dict | list) or rng.random() < 0.2:
                break
            parent = parent[key]
        parent[key] = rng.choice(junk)
        if rng.random() < 0.1:
            del parent[key]
        try:
            problem = ls.Problem(**keys)
            (
                definedness(problem.question.system),
                continuation(problem.question.system, problem.question.system.dwell),
                rest(problem.question.system, problem.question.exclude),
            )
            confinement(
                FunctionAssignment(
                    problem.question.system,
                    problem.question.system.dwell,
                    dict.fromkeys(locations(problem.question.system, problem.question.system.dwell), 0),
                )
            )
            read += 1
        except ls.InputError as error:
            assert str(error).startswith("problem")
    assert 50 < read < 500


def test_a_large_matrix_means_the_same_as_its_dynamics():
    n = 40
    matrix = np.random.default_rng(0).standard_normal((n, n)) * 10.0 ** np.linspace(-120, 20, n)
    rows = [["2*k", 0, *row[2:]] for row in matrix.tolist()]
    keys = {"states": [f"x{j}" for j in range(n)], "domain": {"ball": 1}, "parameters": {"k": [1, 2]}}
    dynamics = [" + ".join(f"({entry})*x{j}" for j, entry in enumerate(row)) for row in rows]
    first, second = (Problem(**keys, modes={"m": mode}).modes["m"] for mode in ({"A": rows}, {"dynamics": dynamics}))
    assert first.field == second.field
    rows[3][35] = "1,5"
    with pytest.raises(InputError, match=r"A\[4\]\[36\]"):
        Problem(**keys, modes={"m": {"A": rows}})


def test_replace_removes_the_parameters():
    problem = ls.Problem(states=["x"], parameters={"k": [1, 2]}, modes={"only": {"A": [[-1]]}})
    assert "parameters" not in problem.replace(parameters=None).source
