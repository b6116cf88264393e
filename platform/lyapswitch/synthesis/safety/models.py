"""Polynomials and networks with no fixed zero, in the form that `Descent` trains."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lyapswitch.core.expressions.graph import ONE
from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.network import Network
from lyapswitch.core.functions.offset import Offset
from lyapswitch.core.functions.polynomial import Polynomial
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.synthesis.learners.examples import Rows
from lyapswitch.synthesis.learners.features import Features, monomial_powers, row_shares
from lyapswitch.synthesis.learners.learner import Shape, Task
from lyapswitch.synthesis.learners.passes import sweep
from lyapswitch.synthesis.learners.perceptron import Perceptrons

CENTRED = (2,)  # the shape of `CentredQuadratics`


class Frame(NamedTuple):
    """The coordinates u = (y − centre) / scale, in which the sets that matter are of about unit size."""

    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def around(cls, points: np.ndarray, least: np.ndarray | float = 0.0) -> Frame:
        """That of the box which holds the points."""
        low, high = points.min(axis=0), points.max(axis=0)
        return cls((low + high) / 2, np.maximum((high - low) / 2, least))

    def with_clock(self) -> Frame:
        return Frame(np.append(self.centre, 0.5), np.append(self.scale, 0.5))


class FreeNetworks(Perceptrons):
    """Tanh perceptrons of u, whose first `states` entries are the states."""

    growth = 0  # the power of |u| with which the functions may grow

    def __init__(self, frame: Frame, states: int, hidden: Sequence[int]) -> None:
        self.frame, self.n = frame, states
        self.widths = np.array([len(frame.centre), *hidden], np.int64)
        self.size = int((self.widths[:-1] + 1) @ self.widths[1:] + self.widths[-1])

    def centred(
        self, parameters: np.ndarray, weight: np.ndarray, point: np.ndarray, direction: np.ndarray, jacobian: bool
    ) -> np.ndarray:
        return sweep(parameters, self.widths, weight, point, direction, jacobian)

    def functions(self, theta: np.ndarray) -> list[Function]:
        return list(map(self.function, theta))

    def function(self, parameters: np.ndarray) -> Offset:
        layers, zero = self._layers(parameters.copy()), np.zeros((1, self.widths[0]))
        weights = [*(layer[:, :-1].copy() for layer in layers), parameters[None, -self.widths[-1] :].copy()]
        weights[0] /= self.frame.scale
        network = Network(weights, [*(layer[:, -1].copy() for layer in layers), np.zeros(1)], len(self.frame.centre))
        return Offset(network, self.frame.centre, self.centred(parameters, np.ones(1), zero, zero, False)[0], self.n)


@lru_cache(maxsize=16)
def _monomials(count: int, degrees: tuple[int, ...]) -> tuple[np.ndarray, Tape]:
    """Their powers, and the share of each and of the constant in a row, from its weight, point and direction."""
    powers = np.array([[*row, 0, 0] for degree in degrees for row in monomial_powers(count, degree)])
    shape = Polynomial(np.eye(count), powers, np.zeros((count, count)), np.zeros(len(powers)))
    return powers, row_shares(lambda u: [*shape.monomials((*u, ONE)), ONE], count)


class LinearModel(FreeNetworks):
    """Functions that are linear in their weights."""

    def initial(self, count: int, gain: float, random: np.random.Generator) -> np.ndarray:
        return np.zeros((count, self.size))

    def matrix(self, rows: Rows, count: int) -> np.ndarray:
        """The share of each weight of each of that many functions in each row."""
        matrix = np.zeros((len(rows.scale), count, self.size))
        for function, index, data in rows.slots():
            matrix[index, function] += self.centred(np.zeros(self.size), *data, jacobian=True)
        return matrix


class FreePolynomials(LinearModel):
    """A constant, and the monomials of u of those degrees."""

    def __init__(self, frame: Frame, states: int, degrees: Sequence[int]) -> None:
        self.frame, self.n, self.growth = frame, states, max(degrees)
        self.powers, self._tape = _monomials(len(frame.centre), tuple(degrees))
        self.size = len(self.powers) + 1

    def centred(
        self, parameters: np.ndarray, weight: np.ndarray, point: np.ndarray, direction: np.ndarray, jacobian: bool
    ) -> np.ndarray:
        shares = self._tape(np.column_stack([weight, point, direction]))
        return shares if jacobian else shares @ parameters

    def function(self, parameters: np.ndarray) -> Offset:
        basis = np.diag(1 / self.frame.scale)
        polynomial = Polynomial(basis, self.powers, 0 * basis, parameters[:-1].copy())
        return Offset(polynomial, self.frame.centre, float(parameters[-1]), self.n)


class CentredQuadratics(LinearModel):
    """A constant and a quadratic form about the equilibrium, as the learners of Lyapunov functions write it.

    It is whitened by the linearisations, and with a clock it turns with them, so it follows a fast rotation.
    """

    growth = 2

    def __init__(self, frame: Frame, features: Features) -> None:
        self.frame, self.features, self.n, self.size = frame, features, features.n, features.size + 1

    def matrix(self, rows: Rows, count: int) -> np.ndarray:
        length, m = len(rows.scale), len(self.frame.scale)
        point, direction = np.ones((length, 2, self.n + 1)), np.zeros((length, 2, self.n + 1))  # no clock reads as 1
        point[..., :m] = rows.point * self.frame.scale + self.frame.centre
        direction[..., :m] = rows.direction * self.frame.scale
        for part in (point, direction):
            part[..., : self.n] = part[..., : self.n] @ self.features.basis.T
        shares = self.features.matrix(rows._replace(point=point, direction=direction))
        constants = (rows.weight[:, :, None] * (rows.function[:, :, None] == np.arange(count))).sum(axis=1)
        return np.dstack([shares.reshape(length, count, self.size - 1), constants])

    def functions(self, theta: np.ndarray) -> list[Function]:
        forms = self.features.functions(theta[:, :-1].ravel() + 1e-300) or []
        return [Offset(form, np.zeros(self.n), float(c), self.n) for form, c in zip(forms, theta[:, -1], strict=True)]


def model_for(frame: Frame, task: Task, shape: Shape, neural: bool) -> FreeNetworks:
    if shape == CENTRED and not neural:
        return CentredQuadratics(frame, Features(task.assignment, shape, task.linearisation, None))
    return (FreeNetworks if neural else FreePolynomials)(frame, task.assignment.system.n, shape)
