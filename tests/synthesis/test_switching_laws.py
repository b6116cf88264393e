"""`switching: design`. The closed loops are run here with NumPy alone, and not by our simulator."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import lyapswitch as ls
from lyapswitch.core.expressions.graph import number
from lyapswitch.core.proof.reachable import Boxes, Motion
from lyapswitch.core.questions.problem import EXAMPLES
from lyapswitch.core.questions.switching.table import Grid, greatest

RANDOM = np.random.default_rng(0)
ROTATIONS = {"a": [[0.1, -1], [4, 0.1]], "b": [[0.1, -4], [1, 0.1]]}


def design(**keys):
    return ls.certify(ls.Problem(switching="design", **keys), workers=0, timeout=60)


def example(name):
    return ls.certify(ls.load(EXAMPLES / f"control/switching_{name}.yaml"), workers=0).certificate


def reloaded(certificate, tmp_path, **changes):
    data = json.loads(certificate.to_json())
    data["law"] |= changes
    (tmp_path / "certificate.json").write_text(json.dumps(data))
    return ls.Certificate.load(tmp_path / "certificate.json")


def starts(certificate, count=300):
    x = certificate.system.domain.sample(count, RANDOM) + certificate.system.centre
    return x[certificate.contains(next(iter(certificate.system.modes)), x)]


def run(certificate, maps, x, holds, parts=1):
    """Every state on the way. `maps` take (x, 1) through one of the `parts` of a hold."""
    z, path = np.c_[x, np.ones(len(x))], []
    for _ in range(holds):
        matrices = np.array([maps[mode] for mode in certificate.switching_law(next(iter(maps)), z[:, :-1])])
        for _ in range(parts):
            path.append(z := np.einsum("kij,kj->ki", matrices, z))
    return np.array(path)[..., :-1]


def flows(fields, time):
    """From each mode's matrix, with or without a column of offsets."""
    return {mode: expm(time * np.pad(a, ((0, 1), (0, len(a) + 1 - len(a[0]))))) for mode, a in fields.items()}


@pytest.fixture(scope="module")
def boost():
    return example("boost_safety")


def test_a_table_keeps_a_converter_safe_between_its_samples(boost):
    fields = {
        "closed": [[-0.05 / 3, 0, 1 / 3], [0, -1 / 70.35, 0]],
        "open": [[-(0.05 + 0.005 / 1.005) / 3, -1 / 15.075, 1 / 3], [5 / 70.35, -1 / 70.35, 0]],
    }
    x = starts(boost)
    assert len(x) > 0.75 * 300 and boost.contains("open", [1.2, 5.6])
    path = run(boost, flows(fields, 0.1), x, 200, parts=5)
    assert ((path > [1.15, 5.45]) & (path < [1.55, 5.85])).all()
    trajectory = ls.simulate(boost.problem, x[0], duration=20, switching=boost)
    assert trajectory.states[-1] == pytest.approx(path[199, 0])
    assert boost.switching_law("open", [[9, 9]]) == ["open"]


def test_the_law_names_a_mode_at_the_very_edge_of_the_region(boost):
    corners = np.stack(np.meshgrid(*boost.design.grid.edges), axis=-1).reshape(-1, 2) + boost.system.centre
    x = np.vstack([corners * (1 + k * 2.0**-52) for k in range(-2, 3)])
    inside = boost.contains("open", x)
    assert inside.mean() > 0.5 and (boost.law(x[inside]) >= 0).all()
    assert not boost.contains("open", [np.nan, 5.6]) and not len(boost.contains("open", x[:0]))


@pytest.mark.parametrize(("gap", "verdict"), [("1e-11", "certified"), ("1e-14", "undecided")])
def test_a_step_must_land_clear_of_a_cell_that_the_law_could_round_it_into(gap, verdict):
    modes = {"only": {"dynamics": [f"0.25 + {gap}"]}}
    keys = {"states": ["x"], "time": "discrete", "domain": {"ball": 1}, "unsafe": "x <= 0", "modes": modes}
    certificate = design(**keys).certificate
    grid, table = Grid(certificate.system, np.array([-0.5]), np.array([0.5]), (4,)), np.array([0, 0, 0, 1])
    law = replace(certificate.design, hold=number(1), steps=1, grid=grid, choices=table, ranks=table)
    assert replace(certificate, design=law).check(workers=0).verdict == verdict


def test_a_damaged_table_is_not_certified(boost, tmp_path):
    assert reloaded(boost, tmp_path).check(workers=0).verdict == "certified"
    law = boost.design
    larger, swapped = np.ones_like(law.ranks), law.choices.copy()
    swapped[-2, 100] = 1  # next to the greatest current, which `closed` raises
    for changed in (replace(law, choices=swapped), replace(law, ranks=larger), replace(law, ranks=0 * larger)):
        assert replace(boost, design=changed).check(workers=0).verdict != "certified"
    assert reloaded(boost, tmp_path, hold=1.5).check(workers=0).verdict == "undecided"
    with pytest.raises(ls.InputError, match="less than the dwell time"):
        reloaded(boost, tmp_path, hold=0.4)
    with pytest.raises(ls.InputError, match="native verifier only"):
        boost.exported()


@pytest.mark.parametrize(("noise", "verdict"), [(0.44, "certified"), (0.51, "undecided")])
def test_a_disturbance_on_either_side_of_what_a_law_can_bear(noise, verdict):
    """From 0, either mode leads to 0.5 and the noise beyond it."""
    modes = {name: {"dynamics": {"x": f"x {sign} 0.5 + w"}} for name, sign in (("up", "+"), ("down", "-"))}
    keys = {"time": "discrete", "parameters": {"w": [-noise, noise]}, "unsafe": "abs(x) >= 1"}
    assert design(states=["x"], domain={"box": {"x": [-1, 1]}}, modes=modes, **keys).verdict == verdict


@pytest.mark.parametrize(("width", "verdict"), [(0.22, "certified"), (0.09, "undecided")])
def test_remain_must_be_wider_than_a_dwell_time_carries_the_state(width, verdict):
    modes = {"up": {"dynamics": {"x": 1}}, "down": {"dynamics": {"x": -1}}}
    goal = f"0 <= x <= {width}"
    keys = {"dwell": 0.1, "target": goal, "remain": goal, "initial": "-0.8 <= x <= -0.5"}
    result = design(states=["x"], domain={"box": {"x": [-1, 1]}}, modes=modes, **keys)
    if certificate := result.certificate:
        path = run(certificate, flows({"up": [[0, 1]], "down": [[0, -1]]}, 0.02), starts(certificate), 30, 5)[..., 0]
        arrived = np.maximum.accumulate((path >= 0) & (path <= width))
        assert arrived[round(certificate.time_bound / 0.02) - 1].all()
        assert (path[arrived] >= 0).all() and (path[arrived] <= width).all()
        stalled = replace(certificate.design, ranks=certificate.design.ranks.clip(max=2))
        assert replace(certificate, design=stalled).check(workers=0).verdict == "undecided"
    assert result.verdict == verdict


def test_with_no_target_a_motion_may_pass_through_remain_before_it_stays():
    """From x = 0.2 at the speed 0.3, no thrust can keep the state in it."""
    modes = {name: {"dynamics": ["v", thrust]} for name, thrust in (("up", 1), ("down", -1))}
    keys = {"dwell": 0.1, "initial": "abs(x) <= 0.3 and abs(v) <= 0.3", "remain": "abs(x) <= 0.2 and abs(v) <= 0.5"}
    certificate = design(
        states=["x", "v"], domain={"box": dict.fromkeys("xv", (-1, 1))}, modes=modes, **keys
    ).certificate
    matrices = {"up": [[0, 1, 0], [0, 0, 1]], "down": [[0, 1, 0], [0, 0, -1]]}
    holds = round(certificate.time_bound / certificate.hold)
    path = run(certificate, flows(matrices, certificate.hold / 4), starts(certificate), holds + 20, 4)
    assert (np.abs(path[4 * holds :]) <= [0.2, 0.5]).all()
    x = np.stack(np.meshgrid(*(e[:-1] for e in certificate.design.grid.edges), indexing="ij"), axis=-1)
    ranks = np.where((np.abs(x) < [0.12, 0.3]).all(axis=-1), 1, certificate.design.ranks)
    assert not replace(certificate, design=replace(certificate.design, ranks=ranks)).check(workers=0)


def test_two_rotations_are_made_to_converge(tmp_path, exports):
    certificate, c, s = example("two_rotations"), np.cos(np.pi / 20), np.sin(np.pi / 20)
    maps = {"one": [[c, -s / 2, 0], [2 * s, c, 0], [0, 0, 1]], "two": [[c, -2 * s, 0], [s / 2, c, 0], [0, 0, 1]]}
    x = starts(certificate)
    sizes = np.linalg.norm(run(certificate, maps, x, 200), axis=2)
    assert certificate.bound == 0 and sizes.max() <= 1 and sizes[-1].max() < 1e-4
    assert reloaded(certificate, tmp_path).check(workers=0).verdict == "certified"
    sequences = json.loads(certificate.to_json())["law"]["sequences"]
    for wrong in (sequences[:1], [own | {"mode": "one"} for own in sequences]):
        wrong = [own | {"weight": 1} for own in wrong]
        assert reloaded(certificate, tmp_path, sequences=wrong).check(workers=0).verdict == "refuted"
    assert reloaded(certificate, tmp_path, level=1.2 * certificate.level).check(workers=0).verdict == "refuted"
    for name, numbers in exports(certificate.law, x[:20]).items():
        assert (np.array(certificate.law.modes)[numbers] == certificate.switching_law("one", x[:20])).all(), name


def test_a_table_is_exported(boost, exports):
    x = RANDOM.uniform([1.1, 5.4], [1.6, 5.9], (60, 2))
    assert set(boost.law(x)) == {-1, 0, 1}
    for name, numbers in exports(boost.law, x, symbolic=False).items():
        assert (numbers == boost.law(x)).all(), name


def test_unstable_modes_are_stabilised_with_a_dwell_time(tmp_path):
    modes = {name: {"A": matrix} for name, matrix in ROTATIONS.items()}
    certificate = design(states=["x", "y"], domain={"ball": 1}, modes=modes, dwell=0.2).certificate
    sizes = np.linalg.norm(run(certificate, flows(ROTATIONS, 0.05), starts(certificate), 60, 4), axis=2)
    assert (certificate.hold, certificate.bound) == (0.2, 0) and sizes.max() <= 1 and sizes[-1].max() < 1e-3
    assert reloaded(certificate, tmp_path, hold=0.8).check(workers=0).verdict == "refuted"


@pytest.mark.parametrize(("voltage", "verdict"), [(0.99, "certified"), (1.01, "undecided")])
def test_a_sliding_law_reaches_a_set_point_that_no_mode_rests_at(voltage, verdict):
    """A buck converter cannot hold more than its supply."""
    modes = {name: {"dynamics": {"i": f"{u} - v", "v": "i - v"}} for name, u in (("on", 1), ("off", 0))}
    keys = {"equilibrium": [voltage] * 2, "domain": {"ball": 0.005}}
    result = design(states=["i", "v"], modes=modes, **keys)
    assert result.verdict == verdict
    if certificate := result.certificate:
        assert (certificate.hold, certificate.bound) == (0, 0)
        maps = flows({"on": [[0, -1, 1], [1, -1, 0]], "off": [[0, -1, 0], [1, -1, 0]]}, 5e-4)
        assert np.abs(run(certificate, maps, starts(certificate, 10), 12_000)[-1] - voltage).max() < 1e-3


def test_enclosures_hold_motions_whose_parameters_jump():
    modes = {"only": {"dynamics": {"x": "v*p", "v": "-sin(3*x) - p*abs(v)"}}}
    system = ls.Problem(states=["x", "v"], parameters={"p": [0.9, 1.1]}, domain={"ball": 3}, modes=modes).system
    low = RANDOM.uniform(-1, 1, (12, 2))
    tubes = list(Motion(system, system.modes["only"].field, number(0.0625), 4)(Boxes(low, low + 0.01)))
    for k, x in enumerate(low + 0.01 * RANDOM.integers(2, size=low.shape)):
        for tube, end in tubes:
            for p in RANDOM.choice([0.9, 1.1], 2):
                x = solve_ivp(
                    lambda _, x, p: [x[1] * p, -np.sin(3 * x[0]) - p * abs(x[1])], (0, 0.03125), x, args=(p,)
                ).y[:, -1]
                assert (tube.low[k] <= x).all() and (x <= tube.high[k]).all()
            assert (end.low[k] <= x).all() and (x <= end.high[k]).all()
    assert (end.high - end.low).max() < 0.15


def test_the_greatest_entry_of_a_block():
    table = RANDOM.integers(1000, size=(9, 13))
    first, last = np.sort(RANDOM.integers([9, 13], size=(2, 200, 2)), axis=0)
    expected = [table[a : c + 1, b : d + 1].max() for (a, b), (c, d) in zip(first, last, strict=True)]
    assert greatest(table, first, last).tolist() == expected


def test_what_a_law_cannot_go_with_is_refused():
    modes = {"a": {"A": [[1]], "where": "x >= 0"}, "b": {"A": [[-1]]}}
    with pytest.raises(ls.InputError, match="cannot be designed for a problem with a mode's `where`"):
        design(states=["x"], domain={"ball": 1}, modes=modes)
    problem = ls.load(EXAMPLES / "control/switching_two_rotations.yaml")
    with pytest.raises(ls.InputError, match="a problem with `exclude`"):
        problem.replace(exclude=0.001)
    with pytest.raises(ls.InputError, match="designs the law"):
        ls.growth_rate(problem)
    with pytest.raises(ls.InputError, match="designs the law"):
        problem.system.require_closed()


def test_a_law_that_converges_beside_the_typed_point_says_so():
    modes = {"slow": {"dynamics": ["1 - x"]}, "fast": {"dynamics": ["2 - 2*x"]}}
    result = design(states=["x"], equilibrium=[1.1], domain={"box": {"x": [0, 2]}}, modes=modes)
    assert "converges to the true equilibrium, which is at about x = 1." in result.summary()
