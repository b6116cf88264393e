"""The conditions on a maximum of quadrics, which are proved by cases."""

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import ZERO, number
from lyapswitch.core.functions import storage
from lyapswitch.core.functions.maximum import Maximum
from lyapswitch.core.model.sets import satisfied
from lyapswitch.core.proof.assignment import FunctionAssignment, Location
from lyapswitch.core.proof.cases import by_cases, cases_of
from lyapswitch.core.proof.family import Family
from lyapswitch.core.proof.prover import Prover, Status
from lyapswitch.core.proof.searcher import LocalSearcher
from lyapswitch.core.questions.stability import decay
from lyapswitch.core.taylor.tape import Tape

SQUARE = np.array([[1.0, 0, 0, 0, 0, 0], [0, 0, 0, 1, 0, 0]])  # max(x², y²)


def assignment_of(time, **modes):
    modes = {name: {"dynamics": field} for name, field in modes.items()}
    system = ls.Problem(
        states=["x", "y"], time=time, domain={"box": [[-1, 1], [-1, 1]]}, modes=modes, switching="arbitrary"
    ).system
    return FunctionAssignment(system, ZERO, {Location(name): i for i, name in enumerate(modes)})


@pytest.mark.parametrize(
    ("time", "field", "limit"),
    [("continuous", ("-x + {a}*y", "-y - {a}*x"), 1.0), ("discrete", ("0.5*x + {a}*y", "0.5*y - {a}*x"), 0.5)],
)
@pytest.mark.parametrize("factor", [0.99, 1.01])
def test_the_square_is_invariant_just_up_to_diagonal_dominance(time, field, limit, factor):
    assignment = assignment_of(time, only=[part.format(a=limit * factor) for part in field])
    conditions = [condition.under(number(0.5)) for condition in decay(assignment, number(0.01))]
    obligations = Family(assignment, [Maximum(SQUARE)]).obligations(conditions)
    failures = Prover(assignment.system, LocalSearcher()).failures(obligations, every=True)
    assert [failure.status for failure in failures] == ([] if factor < 1 else [Status.VIOLATED] * 2)


@pytest.mark.parametrize("seed", range(5))
def test_a_condition_fails_just_where_one_of_its_cases_does(seed):
    random = np.random.default_rng(seed)
    assignment = assignment_of("discrete", a=["0.9*y + x*y", "-0.8*x"], b=["0.7*x - y^2", "0.6*y + 0.5*x"])
    functions = [Maximum(random.standard_normal((count, 6))) for count in (3, 4)]
    points = assignment.system.points(random.uniform(-1, 1, (2000, 2)))

    def fails(obligations):
        return np.any(
            [satisfied((o.where.atoms,), points) & (Tape([o.quantity])(points)[:, 0] >= 0) for o in obligations], 0
        )

    missed = found = 0
    for condition in decay(assignment, number(0.01)):
        whole = fails([condition.under(number(1.5)).obligation(functions)])
        found += whole.sum()
        missed += (whole != fails(by_cases(condition.under(number(1.5)), functions))).sum()
    assert found > 100
    assert missed == 0


@pytest.mark.parametrize("seed", range(3))
def test_the_cases_of_a_rate_are_the_slope_of_v_on_either_side_of_each_deadzone(seed):
    random = np.random.default_rng(seed)
    assignment = assignment_of("continuous", only=["y - x^3", "sin(3*x) - y"])
    function = Maximum(random.standard_normal((4, 15)), np.array([[1, 2, -0.5, 0.7], [3, -1, -1, 0.2]]))
    (flow,), system, states = assignment.flows, assignment.system, random.uniform(-1, 1, (500, 2))
    value, points = Tape([flow.present.value([function])]), system.points(states)
    step = 1e-7 * Tape(system.motions)(points)
    slope = (value(system.points(states + step)) - value(system.points(states - step)))[:, 0] / 2e-7
    covered = np.zeros(len(points), int)
    for case in cases_of(flow.rate, [function]):
        there = satisfied((case.atoms,), points)
        expected = np.c_[slope, value(points)][there]
        assert Tape([*case.values, case.height])(points[there]) == pytest.approx(expected, abs=1e-5)
        covered += there
    assert (covered == 1).all()


@pytest.mark.parametrize(("weight", "holds"), [(0.99, True), (1.01, False)])
def test_a_deadzone_may_bend_v_only_so_far(weight, holds):
    """Beyond x = 1/2, V = x² + y² − 2w(x − 1/2)², whose slope by x at the wall is 2 − 2w."""
    assignment = assignment_of("continuous", only=["-x", "-y"])
    function = Maximum(np.array([[1, 0, 0, 0, 1, 0, 0, -2 * weight, 0, 0]]), np.array([[1, 0, -9, 0.5]]))
    obligations = Family(assignment, [function]).obligations(decay(assignment, number(0.01)))
    failures = Prover(assignment.system, LocalSearcher()).failures(obligations, every=True)
    assert [failure.status for failure in failures] == ([] if holds else [Status.VIOLATED])


def test_a_stored_maximum_is_zero_at_the_equilibrium_and_is_no_barrier():
    stored = storage.encode(Maximum(SQUARE))
    assert np.array_equal(storage.decode(stored, 2).weights, SQUARE)
    with pytest.raises(InputError, match="zero at the equilibrium"):
        storage.decode(storage.encode(Maximum(SQUARE - [0, 0, 0, 0, 0, 0.1])), 2)
    with pytest.raises(InputError, match="zero at the equilibrium"):
        storage.decode(storage.encode(Maximum(np.eye(10)[:1], np.array([[1, 0, 0.1, 0.5]]))), 2)
    with pytest.raises(InputError, match="a function must be"):
        storage.decode(stored, 2, offsets=True)
