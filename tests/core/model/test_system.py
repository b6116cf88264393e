"""A system apart from any question."""

import dataclasses
from fractions import Fraction

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import ONE, number, variable
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import Mode
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.prover import Prover
from lyapswitch.core.proof.searcher import LocalSearcher
from lyapswitch.core.taylor.tape import Tape

PENDULUM = ls.Problem(
    states=["s", "v"], equilibrium=["pi", 0], domain={"ball": 1}, modes={"up": {"dynamics": ["v", "sin(s) - v"]}}
)


def test_it_is_in_the_users_coordinates_and_can_be_taken_about_any_point():
    x = np.array([[3.0, 0.5]])
    for system in (PENDULUM.system, PENDULUM.question.system, PENDULUM.system.about((number(3), ONE))):
        y = system.deviations(x)
        assert Tape(system.modes["up"].field)(y)[0] == pytest.approx([0.5, np.sin(3) - 0.5])
        assert system.domain.contains(np.vstack([y, y + 1])).tolist() == [True, False]
    assert not PENDULUM.system.centre.any()


def test_it_cannot_be_changed():
    with pytest.raises(dataclasses.FrozenInstanceError):
        PENDULUM.system.discrete = True
    with pytest.raises(TypeError):
        PENDULUM.system.modes["down"] = None


def test_a_controller_closes_it_and_is_clipped_to_the_inputs_range():
    system = PENDULUM.system
    (s, v), u = system.y, variable(system.width)
    plant = dataclasses.replace(system, inputs={"u": (-ONE, number(2))}, modes={"up": Mode("up", (v, u))})
    closed = plant.closed({"up": (-3 * s,)})
    assert not closed.inputs
    assert Tape(closed.modes["up"].field)(np.array([[-1, 0], [0.1, 0], [1, 0]]))[:, 1] == pytest.approx([2, -0.3, -1])


def test_a_condition_that_is_not_strict_may_hold_with_equality():
    system = PENDULUM.question.system
    s, above = system.y[0], ClosedSet((Atom(-system.y[0]),))
    prover = Prover(system, LocalSearcher())
    assert not prover.failures([Obligation("test", "", -s, above, strict=False)])
    assert prover.failures([Obligation("test", "", -s, above)], 10_000)
    assert prover.failures([Obligation("test", "", Fraction(1, 10**6) - s, above, strict=False)], 10_000)
