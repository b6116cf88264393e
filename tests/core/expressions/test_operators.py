"""Every operator has one entry, and all that reads the table agrees with it."""

import math
from fractions import Fraction

import numpy as np
import pytest

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.exact import interpret
from lyapswitch.core.expressions.graph import ONE, ZERO, Op, apply, variable
from lyapswitch.core.expressions.operators import OPERATORS
from lyapswitch.core.taylor.models import OP
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.simulation.flow import Flow

X = variable(0)


def node_of(op):
    return X ** Fraction(3, 2) if op is Op.POWER else apply(op, X)


def test_each_function_of_one_argument_has_an_entry():
    assert set(OPERATORS) == {op for op in Op if op >= Op.RECIPROCAL}


@pytest.mark.parametrize("op", OPERATORS, ids=lambda op: op.name)
def test_value_derivative_enclosure_and_simulator_agree(op):
    node = node_of(op)

    def exact(x):
        return interpret(node, math, float, lambda _: x)

    value, slope = Tape([node, *derivative([node], {0: ONE})])(np.array([[0.5]]))[0]
    assert value == pytest.approx(exact(0.5), rel=1e-12)
    assert slope == pytest.approx((exact(0.500001) - exact(0.499999)) / 2e-6, rel=1e-7)
    arc = Flow([ZERO, node], [], np.ones(2)).advance(np.array([0.5, 0.0]), 1.0)
    assert arc.rows[-1, 2] == pytest.approx(exact(0.5), rel=1e-9)


def test_an_unknown_operator_is_enclosed_by_nothing():
    tape = Tape([apply(Op.SIN, X)])
    tape.program[0][-1, OP] = 99
    assert np.isnan(tape(np.array([[0.5]]))).all()
