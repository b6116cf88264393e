"""The validated integrator, against motions that are known in closed form or by an independent integrator."""

import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from lyapswitch.core.deadline import OutOfTimeError, until
from lyapswitch.core.questions.problem import Problem
from lyapswitch.falsification.confirm.enclosures import EnclosureError, Zonotope
from lyapswitch.falsification.confirm.integration import Integrator


def mode(dynamics, where="x <= 100"):
    states = list("xyz"[: len(dynamics)])
    return Problem(states=states, domain={"ball": 10}, modes={"m": {"dynamics": dynamics, "where": where}}).modes["m"]


def flow(dynamics, start, duration, radius=0.0, tolerance=1e-10):
    integrator = Integrator(mode(dynamics).field, np.ones(len(start)), tolerance)
    return integrator.flow(Zonotope.around(start, np.full(len(start), radius)), duration)


@pytest.mark.parametrize("tolerance", [1e-3, 1e-7, 1e-13])
@pytest.mark.parametrize(
    ("dynamics", "start", "duration", "end"),
    [
        (["-y", "x"], [1, 0], 30, [math.cos(30), math.sin(30)]),
        (["x^2"], [1], 0.75, [4]),
        (["exp(-x)"], [0], 3, [math.log(4)]),
        (["x*log(x)"], [2], 1, [2**math.e]),
        (["1/x"], [1], 4, [3]),
        (["sqrt(x)"], [1], 2, [4]),
        (["sin(x)"], [1], 2, [2 * math.atan(math.tan(0.5) * math.exp(2))]),
        (["cos(x)^2"], [0], 2, [math.atan(2)]),
        (["tanh(x)"], [-1], 2, [math.asinh(math.sinh(-1) * math.exp(2))]),
        (["1 + abs(x)"], [-1], 2, [math.exp(2) / 2 - 1]),
        (["1", "max(0, 0.5 - abs(x))"], [-1, 0], 2, [1, 0.25]),
        (["1", "abs(x)^1.5"], [-1, 0], 2, [1, 0.8]),
        (["1", "max(-0.5, min(x, 0.25))"], [-1, 0], 2, [1, -0.15625]),
    ],
)
def test_the_end_is_enclosed_as_tightly_as_asked(dynamics, start, duration, end, tolerance):
    found = flow(dynamics, start, duration, tolerance=tolerance).end
    assert (np.abs(found.centre - end) <= found.radii() + 1e-15).all()
    assert found.radii().max() < 1e4 * tolerance


@pytest.mark.parametrize(("radius", "tolerance"), [(1e-6, 1e-10), (1e-3, 1e-6), (1e-2, 1e-4)])
def test_each_motion_from_a_box_keeps_its_own_place_in_the_end_set(radius, tolerance):
    def field(_, z):
        return [z[1], -math.sin(z[0]) - 0.3 * z[1] * abs(z[1]) - 0.5 * max(0, z[0] - 0.3)]

    end = flow(["y", "-sin(x) - 0.3*y*abs(y) - 0.5*max(0, x - 0.3)"], [1, 0], 5, radius, tolerance).end
    errors = np.abs(end.generators[:, 2:]).sum(axis=1)
    assert errors.max() < 3 * radius
    for e in np.array([[1, 1], [1, -1], [-1, 1], [-1, -1], [0.3, 0]]):
        true = solve_ivp(field, (0, 5), [1, 0] + radius * e, "DOP853", rtol=1e-13, atol=1e-13).y[:, -1]
        assert (np.abs(true - end.centre - end.generators[:, :2] @ e) <= errors).all()


def test_a_thin_strip_between_kinks_is_not_missed():
    end = flow(["1", "max(0, 1e-4 - abs(x))*1e8"], [-1, 0], 2, tolerance=1e-12).end
    assert abs(end.centre[1] - 1) <= end.radii()[1] < 1e-4


def test_a_delay_moves_each_motion_by_its_own_time():
    joint = Zonotope.around([1, 2e-6], [1e-9, 1e-6])
    end = Integrator(mode(["x"]).field, np.ones(1)).flow(joint.rows(0, 1), 1, joint.rows(1, 2)).end
    for e in (-1, 1):
        gap = math.exp(1 + 2e-6 + 1e-6 * e) - end.centre[0] - end.generators[0, 1] * e
        assert abs(gap) <= np.abs(np.delete(end.generators, 1)).sum() < 1e-8


@pytest.mark.parametrize(
    ("where", "holds"),
    [
        ("x^2 + y^2 <= 1.001", True),
        ("y <= 1.000001", True),
        ("y <= 0.999999", False),
        ("x >= -0.5 or y >= 0.5 or x <= -0.6", True),
        ("abs(x - 0.3) >= 1e-9", False),
        ("y == 0", False),
    ],
)
def test_a_condition_is_proved_along_the_tube_only_if_it_holds(where, holds):
    assert flow(["-y", "x"], [1, 0], 3).satisfies(mode([0, 0], where).where) == holds


def test_a_motion_may_start_on_a_boundary_that_it_leaves():
    above, below = (mode([0, 0], where).where for where in ("y >= 0", "y <= 0"))
    short, long = (flow(["-y", "x"], [1, 0], duration) for duration in (3, 7))
    assert not short.satisfies(above)
    assert short.satisfies(above, starts_on=[above[0][0].expr])
    assert not short.satisfies(below, starts_on=[below[0][0].expr])
    assert not long.satisfies(above, starts_on=[above[0][0].expr], ends_on=[above[0][0].expr])
    assert long.reaches(below) and not short.reaches(below)


@pytest.mark.parametrize("dynamics", [["x^2"], ["-1/x"], ["-1 - sqrt(abs(x))"], ["-x/abs(x)"]])
def test_a_flow_that_ends_or_is_not_lipschitz_is_refused(dynamics):
    with pytest.raises(EnclosureError):
        flow(dynamics, [1], 2, tolerance=1e-6)


def test_the_time_limit_is_kept():
    field = mode(["-x"]).field
    with until(0), pytest.raises(OutOfTimeError):
        Integrator(field, np.ones(1)).flow(Zonotope.around([1], [0]), 1)
