"""The linear forms of the state that a safety question needs bounded, and each mode linearised within such bounds."""

from fractions import Fraction
from functools import lru_cache

import numpy as np

from lyapswitch.core.arithmetic.matrices import Enclosure
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import ALWAYS, NEVER, Atom
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Op, combine, linear_form, variable
from lyapswitch.core.model.lure import Form, Lure, form_rows, lure_form
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.adjoint_bounds import Inclusion, support_bounds
from lyapswitch.core.proof.parts import small_system
from lyapswitch.core.proof.reachable import CELLS, Boxes, Ranges, SetTest, cells_of
from lyapswitch.core.proof.walls import never_positive, outflow
from lyapswitch.core.questions.large.disturbances import forcing
from lyapswitch.core.questions.large.ellipsoids import matrices_of
from lyapswitch.core.questions.large.structured import require_known_keys
from lyapswitch.core.questions.safety import Safety


@lru_cache(maxsize=4096)
def _remainder(function: Expr, width: int) -> Ranges:
    """Of φ(v) − m·v, where the slopes m follow the `width` variables v."""
    linear = sum((variable(k) * variable(width + k) for k in range(width)), ZERO)
    return Ranges([function - linear], width, 2 * width)


def _linearised(function: Expr, boxes: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Slopes for a nonlinear term on each of a stack of boxes, and the proved ends of what they leave."""
    _, count, width = boxes.shape
    most = max(most, min(1 << function.free.bit_count(), CELLS))  # at least two along each variable
    cells, ranges = np.array(cells_of(boxes, function.free, most)), _remainder(function, width)

    def over(parts: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        each = slopes.repeat(cells.shape[2], axis=0)
        return np.reshape(ranges(Boxes(*parts.reshape(2, -1, width)), Boxes(each, each)), (2, count, -1))

    middles = cells.mean(axis=0)
    values, offsets = over(np.array([middles] * 2), 0 * boxes[0])[0], middles - boxes.mean(axis=0)[:, None]
    moments = ((values - values.mean(axis=1, keepdims=True))[..., None] * offsets).sum(axis=1)
    slopes = np.nan_to_num(moments / np.square(offsets).sum(axis=1), posinf=0, neginf=0)  # least squares, on a grid
    low, high = over(cells, slopes)
    return slopes, np.array([low.min(axis=1), high.max(axis=1)])


class _Mode:
    """f = A·y + B·φ(C·y, p) + `direct`·p + E·δ + mean, with each |δ_k| ≤ 1. `ports` number C's rows as outputs.

    `inputs` are B, E and the mean, and `others` is the box of (δ, 1).
    """

    def __init__(self, system: System, lure: Lure, ports: list[int]) -> None:
        self.lure, self.ports, self.parameters = lure, ports, system.box[:, system.n : system.clock.data]
        p = [variable(k) for k in range(system.n, system.clock.data)]
        weights = [[linear_form(offset)[1].get(one, Fraction(0)) for one in p] for offset in lure.offsets]
        rests = [offset - combine(zip(row, p, strict=True)) for offset, row in zip(lure.offsets, weights, strict=True)]
        self.direct, self.inputs = Enclosure.rounded(np.array(weights, float)), (lure.B, *forcing(system, rests))
        self.others = np.hstack([np.outer([-1, 1], np.ones(len(self.inputs[1].T))), np.ones((2, 1))])

    def within(self, known: np.ndarray, cells: int = CELLS) -> tuple[Enclosure, Enclosure, np.ndarray]:
        """For each of a stack of bounds on the outputs: an M, a G and a box of u, with f = M·y + G·u within them.

        Each nonlinear term's box is cut into about so many `cells`.
        """
        lure, channels, count = self.lure, self.lure.channels, known.shape[1]
        parameters, width = self.parameters[:, None].repeat(count, axis=1), self.parameters.shape[1]
        on_ports, on_parameters = (np.zeros((count, len(channels), k)) for k in (len(self.ports), width))
        ends = np.zeros((2, count, len(channels)))
        for k, (function, own) in enumerate(channels):
            boxes = np.concatenate([known[..., [self.ports[j] for j in own]], parameters], axis=2)
            with np.errstate(all="ignore"):
                slopes, ends[..., k] = _linearised(function, boxes, cells)
            on_ports[:, k, own], on_parameters[:, k] = slopes[:, : len(own)], slopes[:, len(own) :]
        B, varying, mean = (Enclosure(*(np.tile(x, (count, 1, 1)) for x in (M.middle, M.radius))) for M in self.inputs)
        G = Enclosure.block([[B, self.direct + lure.B @ Enclosure.exact(on_parameters), varying, mean]])
        box = np.concatenate([ends, parameters, self.others[:, None].repeat(count, axis=1)], axis=2)
        return lure.A + lure.B @ Enclosure.exact(on_ports) @ lure.C, G, box


class Outputs:
    """The linear forms that are bounded: the states, the nonlinear terms' arguments, and those in the question's sets.

    Bounds on them are two rows, the low ends and the high ends; several such pairs lie along a middle axis.
    """

    def __init__(self, question: Safety) -> None:
        self.system = system = question.system
        require_known_keys(question)
        if system.dwell is None or any(switch.reset for switch in system.switches):
            raise InputError("a bound on the reachable states allows no reset, and no `dwell: minimize`")
        self._numbers: dict[Form, int] = {((i, Fraction(1)),): i for i in range(system.n)}
        try:
            lures = list(matrices_of(system)[0].values())
        except InputError:  # as for a network, which reads a combination for each neuron
            lures = [lure_form(system, mode.field, combined=False) for mode in system.modes.values()]
        self.modes = [_Mode(system, lure, list(map(self._number, lure.forms))) for lure in lures]
        sets = [question.unsafe or NEVER, question.target or NEVER, question.remain or NEVER]
        sets = [tuple(tuple(map(self._in_outputs, case)) for case in formula) for formula in sets]
        self.rows = Enclosure.rounded(form_rows(list(self._numbers), system.n))
        space = small_system((ZERO,) * len(self.rows), (ONE,) * len(self.rows), ())
        self.unsafe, self.target, self.remain = (SetTest(space, formula) for formula in sets)
        self._walls = Ranges(system.domain.walls(system.y), 0, system.n)

    def _number(self, form: Form) -> int:
        return self._numbers.setdefault(form, len(self._numbers))

    def _in_outputs(self, atom: Atom) -> Atom:
        """The atom with its linear part as one variable, which follows the states."""
        terms = sorted((t.data, weight) for t, weight in linear_form(atom.expr)[1].items() if t.op is Op.VARIABLE)
        if len(terms) < 2:
            return atom
        lead = terms[0][1]
        output = variable(self._number(tuple((state, weight / lead) for state, weight in terms)))
        return atom._replace(expr=atom.expr - combine((weight, variable(i)) for i, weight in terms) + output * lead)

    def walls(self, known: np.ndarray) -> Boxes:
        """For each of a stack of bounds, the ranges of the domain's walls, which are positive outside it."""
        return self._walls(Boxes(*known[..., : self.system.n]))

    def in_the_domain(self, known: np.ndarray) -> np.ndarray:
        """Those bounds, for a motion that keeps to the domain."""
        n = self.system.n
        return np.concatenate([known[..., :n].clip(*self.system.domain.box), known[..., n:]], axis=-1)

    def bounds(self, start: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `support_bounds`, for the motions from the box `start` that keep to the domain and the bounds `known`."""
        system, known = self.system, self.in_the_domain(known)
        states = known[:, : system.n]
        modes = [(M[0], G[0], box[:, 0]) for M, G, box in (mode.within(known[:, None]) for mode in self.modes)]
        nominal = Enclosure.exact(np.mean([M.middle for M, _, _ in modes], axis=0))
        inputs = [(Enclosure.block([[M - nominal, G]]), np.hstack([states, box])) for M, G, box in modes]
        inclusion = Inclusion(nominal, inputs, states, system.discrete)
        return support_bounds(inclusion, self.rows, start, system.domain.scale)

    def stays(self, whole: np.ndarray) -> bool:
        """Whether no motion leaves the domain while it keeps to those bounds."""
        system, walls = self.system, self.system.domain.walls(self.system.y)
        clear = self.walls(whole[:, None]).high[0] < 0
        if clear.all():
            return True
        fields = [mode.field for mode in system.modes.values()]
        if system.discrete:
            after = (pair for field in fields for pair in zip(clear, system.domain.walls(field), strict=True))
            return all(far or never_positive(system, wall) for far, wall in after)
        within = tuple(Atom(wall, "<") for wall, far in zip(walls, clear, strict=True) if far)
        return not any(any(outflow(system, field, ALWAYS, within)) for field in fields)


outputs_of = lru_cache(maxsize=1)(Outputs)


def hull(tube: np.ndarray) -> np.ndarray:
    """The bounds that hold at all times."""
    return np.array([tube[0].min(axis=0), tube[1].max(axis=0)])
