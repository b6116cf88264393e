"""What must be refuted, and what lies just on the other side and must not be."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import block_diag, expm

from lyapswitch.core.questions.problem import Problem, examples, load
from lyapswitch.falsification import Depth, Witness, find_witness


def system(*fields, size=2, where=(), **keys):
    """A mode for each field, which is its components with `;` between, in the states x, y, z."""
    modes = {name: {"dynamics": field.split(";")} for name, field in zip("abcd", fields, strict=False)}
    for mode, condition in zip(modes.values(), where, strict=False):
        mode["where"] = condition
    states = list("xyz"[: fields[0].count(";") + 1])
    return Problem(**({"states": states, "domain": {"ball": size}, "modes": modes, "switching": "arbitrary"} | keys))


def linear(matrices, where=(), **keys):
    modes = {f"m{k}": {"A": matrix} for k, matrix in enumerate(matrices)}
    for mode, condition in zip(modes.values(), where, strict=False):
        mode["where"] = condition
    states = [f"x{i + 1}" for i in range(len(matrices[0]))]
    return Problem(states=states, domain={"ball": 1}, modes=modes, switching="arbitrary", **keys)


def polar(rate, extra="", **keys):
    """A rotation whose radius grows at that rate, in which R is the square of the radius."""
    rate = rate.replace("R", "(x^2 + y^2)")
    return system(f"-y + x*({rate}); x + y*({rate})" + extra, **keys)


def bounce(speed):
    return {"from": "a", "to": "a", "when": "x == 0 and y <= 0", "reset": {"y": speed}}


def pinched(growth, **keys):
    """A rotation in the plane z = 0, onto which both modes push the state."""
    fields = (f"{growth}*x - y; x + {growth}*y; -5*z {sign} (abs(x) + abs(y))" for sign in "-+")
    return system(*fields, where=("z >= 0", "z <= 0"), **keys)


def branicky(damping, where=("x*y <= 0", "x*y >= 0"), extra="", **keys):
    """Unstable for a damping under log(10)·√1000/π = 23.177."""
    fields = (f"-{damping}*x + 10*y; -100*x - {damping}*y{extra}", f"-{damping}*x + 100*y; -10*x - {damping}*y{extra}")
    return system(*fields, where=where, **keys)


def dayawansa(k):
    """Unstable for k over about 11.2."""
    return linear([[[-1, -1], [1, -1]], [[-1, -k], [f"1/{k}", -1]]])


def disguised(blocks, n):
    """The blocks beside fast decay, in other coordinates."""
    change = np.eye(n) + 0.3 * np.random.default_rng(n).standard_normal((n, n))
    return [change @ block_diag(block, -2 * np.eye(n - 2)) @ np.linalg.inv(change) for block in blocks]


FAULTS = Path(__file__).parents[1] / "faults"
WIDE, TALL = [[-0.1, -2], [1, -0.1]], [[-0.1, -1], [2, -0.1]]
SLIDERS = ("x + 3*y; -2*x - 3*y", "x - 3*y; 2*x - 3*y")
SPIRALS = ("0.1*x - y; x + 0.1*y", "-0.05*x - y; x - 0.05*y")
THERMOSTAT = [{"from": "a", "to": "b", "when": "x >= 0.5"}, {"from": "b", "to": "a", "when": "x <= -0.5"}]
ON_AXES = [{"from": "a", "to": "b", "when": "x == 0"}, {"from": "b", "to": "a", "when": "y == 0"}]
HALF_TURNS = [{"from": "a", "to": "b", "when": "y == 0"}, {"from": "b", "to": "a", "when": "y == 0"}]

REFUTED = {
    "inverted pendulum": ("linearisation", system("y; -sin(x) - y", equilibrium=["pi", 0])),
    "barely unstable": ("linearisation", polar("1e-9 - R")),
    "with drag": ("linearisation", system("y; -x + 0.1*y - y*abs(y)")),
    "at one end of a range": ("linearisation", system("y; -x - k*y", parameters={"k": [-0.01, 1]})),
    "inside a range": ("linearisation", system("(0.01 - (k - 0.3)^2)*x", parameters={"k": [0, 1]})),
    "flip": ("linearisation", system("-1.01*x + x^3", time="discrete")),
    "linear pair": ("cycle", load("linear_pair_arbitrary")),
    "joint spectral radius": ("cycle", load("jsr_unstable")),
    "dwell 2.70": ("cycle", load("dwell_time").replace(dwell=2.70)),
    "dwell 2.707": ("cycle", load("dwell_time").replace(dwell=2.707)),
    "impulsive 1.14": ("cycle", load("impulsive").replace(dwell=1.14)),
    "dayawansa 11.4": ("cycle", dayawansa(11.4)),
    "six states": ("cycle", linear(disguised([WIDE, TALL], 6))),
    "twenty modes": ("cycle", linear([WIDE, *([[-1 - k / 9, 1], [-1, -1]] for k in range(18)), TALL])),
    "steps of dwell": ("cycle", linear([expm(0.05 * np.array(m)) for m in (WIDE, TALL)], time="discrete", dwell=25)),
    "shifted and nonlinear": (
        "cycle",
        system(
            "-0.1*sin(x - 1) - 2*y; log(x) - 0.1*y", "(1 - x)/10 - y; x^2 - 1 - 0.1*y", equilibrium=[1, 0], size=0.5
        ),
    ),
    "branicky": ("conic cycle", load("branicky_unstable")),
    "branicky at its limit": ("conic cycle", branicky(23.1)),
    "branicky, strict": ("conic cycle", branicky(1, ("x*y < 0", "x*y >= 0"))),
    "branicky, nonlinear": ("conic cycle", branicky(1, ("sin(x)*y <= 0", "sin(x)*y >= 0"), " - x^3")),
    "branicky in three states": ("conic cycle", branicky(1, extra=" + z; x - z")),
    "guards that are lines": (
        "conic cycle",
        system("-0.1*x - y; 2*x - 0.1*y", "-0.1*x - 2*y; x - 0.1*y", switching=ON_AXES),
    ),
    "half planes": ("conic cycle", system(*SPIRALS, where=("y >= 0", "y <= 0"), switching=HALF_TURNS, dwell=3)),
    "eigenvector in a cone": ("conic cycle", system("y - x; x + y", "-x; -y", where=("y >= 0", "y <= 0"))),
    "sliding": ("sliding ray", load("sliding_unstable")),
    "sliding in three states": (
        "sliding ray",
        system(*(f + " + z^2; x - z" for f in SLIDERS), where=("y >= 0", "y <= 0")),
    ),
    "stepping between half planes": (
        ("conic cycle", "escape"),
        system(
            "0.9*x - 0.7*y; 0.7*x + 0.9*y", "0.8*x - 0.5*y; 0.5*x + 0.8*y", where=("y >= 0", "y <= 0"), time="discrete"
        ),
    ),
    "kinked spiral": ("escape", system("-y + 0.3*max(x, 0) + 0.1*min(x, 0); x")),
    "cubic": ("ray", system("x^3")),
    "one-sided": ("ray", system("-x^2; -y")),
    "on the edge of a cone": ("ray", system("-x; y", "-x; -y", where=("x >= 0", "x <= 0"))),
    "kinked": ("ray", system("-x + 2*abs(x)")),
    "cubic spiral": ("repeller", system("x^3 - y^3; x^3 + y^3")),
    "weak focus": ("weak instability", system("-y + x^3; x")),
    "weaker focus": ("weak instability", polar("R^2/1000 - R^3", "; -z + x^2")),
    "centre manifold": ("weak instability", system("x*y; -y + x^2")),
    "weak flip": ("weak instability", system("-x - x^3", time="discrete")),
    "undamped pendulum": ("centre", system("y; -sin(x)")),
    "undamped beside damped": ("centre", system("y; -2*x; x - z")),
    "predator and prey": ("centre", system("x*(1 - y); y*(x - 1)", equilibrium=[1, 1], size=0.5)),
    "over the top": ("equilibrium", system("y; -sin(x) - y", size=3.2)),
    "top on the edge": ("equilibrium", system("y; -sin(x) - y", size="pi")),
    "equilibria in the hole": ("equilibrium", system("-x*(x^2 - 2e-8)*(x^2 - 3e-8)*1e15; -y")),
    "double root": ("equilibrium", system("-x*(x - 1)^2")),
    "line of equilibria": ("equilibrium", system("-x*y^2; -y")),
    "on a closed boundary": ("equilibrium", system("-x + x^2", "-x", where=("x <= 1", "x >= 1"))),
    "offset": ("equilibrium", system("-x + 0.1", "-x - 0.1", exclude=0.05)),
    "held on a boundary": (
        "sliding equilibrium",
        system("-x; -y", "2 - x; -y", where=("x >= 1 or x <= 0.5", "0.5 <= x <= 1"), size=1.5),
    ),
    "period two": ("periodic point", system("-x/2 - x^3", time="discrete", size=1)),
    "van der pol": ("closed orbit", load("van_der_pol").replace(goal=None)),
    "stiff van der pol": ("closed orbit", system("-y; x - 5*(1 - x^2)*y", size=9)),
    "orbits in the hole": ("closed orbit", polar("-(R*1e8 - 1)*(R*1e8 - 4)/50", size=1)),
    "weakly repelling": ("closed orbit", polar("(R - 1)/1000")),
    "saddle orbit": ("closed orbit", polar("(R - 1)/5", "; -z + x*y")),
    "thermostat": ("closed orbit", system("1 - x", "-1 - x", where=("x <= 0.5", "x >= -0.5"), switching=THERMOSTAT)),
    "forward van der pol": ("closed orbit", system("y; -x + (1 - x^2)*y", "-x; -y", where=("x^2 + y^2 >= 1",), size=4)),
    "van der pol in three states": ("closed orbit", system("-y; x - (1 - x^2)*y + 0.1*z; x - 2*z", size=4)),
    "saturated feedback": ("closed orbit", system("y; -x + 0.5*y - max(-1, min(y, 1))", size=6)),
    "drag": ("closed orbit", system("y; -x - 0.3*y + 0.3*y*abs(y)", size=3)),
    "drag of a fractional power": ("closed orbit", system("y; -x - 0.3*y + 0.3*y*abs(y)^1.5", size=3)),
    "a strip too weak to matter": (
        "closed orbit",
        system("y + x*(x^2 + y^2 - 1)/5; -x + y*(x^2 + y^2 - 1)/5 - 1e6*max(0, 1e-4 - abs(x))*y"),
    ),
    "relay": (
        "closed orbit",
        system("y; -x - 0.2*y + 0.1", "y; -x - 0.2*y - 0.1", where=("y >= 0", "y <= 0"), exclude=0.2),
    ),
    "kicked ball": (
        "closed orbit",
        system("y; -1", where=("x >= 0",), switching=[bounce("0.5 - 0.5*y")], exclude=0.1),
    ),
    "very stiff van der pol": ("closed orbit", system("-y; x - 20*(1 - x^2)*y", size=35)),
    "an orbit along a kink": ("closed orbit", polar("(R - 1)/5", "; -z + 0.5*abs(z)")),
    "an orbit along a boundary": ("closed orbit", polar("(R - 1)/5", "; -z", where=("z >= 0",))),
    "sliding outward in a spiral": ("sliding spiral", pinched(0.1)),
    "kinked ray": ("escape", system("-x + 2*abs(y); -2*y + 3.5*abs(x)")),
    "kinked spiral in three states": ("escape", system("-y + 0.3*max(x, 0) + 0.1*min(x, 0); x + 0.1*z; abs(y) - z")),
    "kinked half planes": (
        "escape",
        system("0.1*x - y + 0.1*abs(x); x + 0.1*y", SPIRALS[1], where=("y >= 0", "y <= 0"), dwell=2),
    ),
    "kinked map": ("escape", system("0.9*x - 0.7*y + 0.1*abs(x); 0.7*x + 0.9*y", time="discrete")),
    "a state after a reset and its step": (
        "periodic point",
        load(FAULTS / "between_reset_and_step.yaml").replace(exclude=0.004),
    ),
}
SOUND = {
    "dwell 2.708": load("dwell_time").replace(dwell=2.708),
    "impulsive 1.1406": load("impulsive").replace(dwell=1.1406),
    "dayawansa 11.1": dayawansa(11.1),
    "a dwell time would cure it": load("linear_pair_arbitrary").replace(dwell="minimize"),
    "one way only": load("linear_pair_arbitrary").replace(switching=[{"from": "wide", "to": "tall"}]),
    "branicky inside its limit": branicky(23.2),
    "branicky reversed": branicky(1, ("x*y >= 0", "x*y <= 0")),
    "stuck in a thin gap": system(*SPIRALS, where=("y >= x^2", "y <= 0")),
    "stuck by a strict guard": system(
        *SPIRALS, where=("y >= 0", "y <= 0"), switching=[HALF_TURNS[0] | {"when": "y < 0"}, HALF_TURNS[1]]
    ),
    "stuck by the dwell time": system(*SPIRALS, where=("y >= 0", "y <= 0"), dwell=3.2),
    "nothing forces sliding": system(*SLIDERS, switching=[HALF_TURNS[0]]),
    "sliding inward": system("-x + 3*y; -2*x - 3*y", "-x - 3*y; 2*x - 3*y", where=("y >= 0", "y <= 0")),
    "unstable where it is not active": system("x", "-x", where=("x >= 1", "x <= 1")),
    "barely stable": polar("-1e-12"),
    "stable all over its range": system("y; -x - k*y", parameters={"k": ["1e-9", 1]}),
    "large overshoot": system("-x + 1e11*abs(y); -y + 1e11*z; -z"),
    "cubic": system("-x^3"),
    "weak focus": system("-y - x^3; x"),
    "weaker focus": polar("-R^2/1000", "; -z + x^2"),
    "centre manifold": system("-x*y; -y + x^2"),
    "weak flip": system("-x + x^3", time="discrete", size=1),
    "cancelling terms": system("sin(x) - x"),
    "just short of the top": system("y; -sin(x) - y", size=3.14159265),
    "nearly a double root": system("-x*((x - 1)^2 + 1e-20)"),
    "nearly an orbit": polar("-(R - 1)^2 - 1e-11"),
    "orbit just outside": polar("R - 1", size=0.9999),
    "orbit outside where": polar("R - 1", where=("x <= 0.999",)),
    "on an open boundary": system("-x + x^2", "-x", where=("x < 1", "x >= 1")),
    "offset within the hole": system("-x + 0.01", exclude=0.05),
    "thermostat within the hole": REFUTED["thermostat"][1].replace(exclude=0.6),
    "a region beside an equilibrium": system("-x + x^3", goal="region"),
    "a region beside an orbit": polar("R - 1", goal="region"),
    **{
        name: load(FAULTS / f"{name}.yaml")
        for name in ("narrow_strip", "thin_sector", "slow_turn", "between_reset_and_step")
    },
    "a thin gap in where": polar("R - 1", where=("abs(x - 0.3) >= 1e-9",)),
    "a thin gap in a kinked spiral's cone": system(
        "-y + 0.3*max(x, 0); x", where=("x <= 0 or y <= x or y >= 1.000001*x",)
    ),
    "a thin gap that steps will meet": system(
        "0.9*x - 0.7*y + 0.1*abs(x); 0.7*x + 0.9*y",
        "0; 0",
        where=("x <= 0 or y <= x or y >= 1.000001*x", "x <= y <= 1.000001*x"),
        time="discrete",
    ),
    "kinked half planes, stuck by the dwell time": REFUTED["kinked half planes"][1].replace(dwell=3.3),
    "thermostat, stuck by the dwell time": REFUTED["thermostat"][1].replace(dwell=1.1),
    "thermostat, stuck by a strict guard": REFUTED["thermostat"][1].replace(
        switching=[THERMOSTAT[0] | {"when": "x > 0.5"}, THERMOSTAT[1]]
    ),
    "sliding inward in a spiral": pinched(-0.01),
    "a sliding spiral under a dwell time": pinched(0.1, dwell=0.01),
    "an orbit on an open boundary": polar("(R - 1)/5", "; -z", where=("z > 0",)),
    "sliding through resets of a state that is left out": system(
        *(f"{field}; 0" for field in SLIDERS),
        where=("y >= 0", "y <= 0"),
        switching=[switch | {"reset": {"z": 0}} for switch in HALF_TURNS],
        converge=["x", "y"],
    ),
    "sliding under a dwell time": load("sliding_unstable").replace(dwell=0.1),
}


def search(problem, exhaustive=False, seed=0):
    return find_witness(problem, Depth.EXHAUSTIVE if exhaustive else Depth.THOROUGH, seed=seed, deadline=math.inf)


@pytest.mark.parametrize("name", REFUTED)
def test_a_witness_is_found_saved_replayed_and_traced(name, tmp_path):
    kinds, problem = REFUTED[name]
    found = search(problem) or search(problem, exhaustive=True)
    assert found is not None
    assert found.kind in np.atleast_1d(kinds)
    found.save(tmp_path / "witness.json")
    witness = Witness.load(tmp_path / "witness.json")
    assert witness.replay()
    assert witness.description == found.description
    states = witness.trajectory.states
    distances = np.linalg.norm(states - problem.question.system.centre, axis=1)
    if witness.kind in ("closed orbit", "periodic point") or witness.kind.endswith("equilibrium"):
        assert np.abs(states[-1] - states[0]).max() < 1e-6 * distances.max()
    else:
        assert distances[len(distances) // 2 :].max() > 0.99 * distances[0] > 0


@pytest.mark.parametrize("name", SOUND)
def test_no_witness_where_there_is_none(name):
    problem = SOUND[name]
    piecewise = any("where" in mode for mode in problem.source["modes"].values())  # these take seconds to exhaust
    assert search(problem, exhaustive=not piecewise or "thin" in name or name == "slow_turn") is None


@pytest.mark.parametrize("name", examples())
def test_only_the_unstable_examples_are_refuted(name):
    unstable = name.endswith("_unstable") or name == "linear_pair_arbitrary"
    assert (search(load(name), seed=1) is not None) == unstable


def test_the_quick_look_finds_linearisations_alone():
    found = [
        find_witness(REFUTED[name][1], Depth.LINEARISATIONS, seed=0, deadline=math.inf) for name in ("flip", "branicky")
    ]
    assert [witness and witness.kind for witness in found] == ["linearisation", None]


def test_a_deadline_that_has_passed_ends_the_search():
    assert find_witness(load("branicky_unstable"), Depth.THOROUGH, seed=0, deadline=0) is None


def test_a_cycle_grows_by_an_independent_product():
    legs = search(load("dwell_time").replace(dwell=2.7)).claim.legs
    matrices, product = {"one": [[0, 1], [-10, -1]], "two": [[0, 1], [-0.1, -0.5]]}, np.eye(2)
    for leg in legs:
        product = expm(leg.duration * np.array(matrices[leg.mode])) @ product
    assert min(leg.duration for leg in legs) >= 2.7
    assert np.abs(np.linalg.eigvals(product)).max() > 1


@pytest.mark.parametrize("name", ["narrow_strip", "slow_turn"])
def test_a_thin_strip_or_a_slow_turn_does_not_even_look_unstable(name):
    observations = []
    assert not find_witness(SOUND[name], Depth.EXHAUSTIVE, seed=0, deadline=math.inf, observations=observations)
    assert not observations


@pytest.mark.parametrize(("time", "stable", "unstable"), [("continuous", 0.30, 0.32), ("discrete", 0.99, 1.01)])
def test_instability_that_needs_a_parameter_to_vary(time, stable, unstable, tmp_path):
    """A swing that is pumped, whose limit is near 0.31; and two nilpotent steps, whose product has the radius size²."""

    def witness(size):
        field = "y; -(1 + k)*sin(x) - 0.2*y" if time == "continuous" else f"({size} + k)*y/2; ({size} - k)*x/2"
        return search(system(field, time=time, parameters={"k": [-size, size]}))

    assert witness(stable) is None
    witness(unstable).save(tmp_path / "witness.json")
    found = Witness.load(tmp_path / "witness.json")
    assert found.kind == "parameter cycle" and found.replay() and len(found.trajectory.times)
    assert not type(found)(found.problem, found.phases[:1], -1.0 if time == "continuous" else 0.0).replay()
    if time == "discrete":  # which needs no domain
        at_rest = found.problem.replace(domain=None, initial="x == 0 and y == 0")
        assert not type(found)(at_rest, found.phases, found.rate).replay()
