"""Validated integration: enclosing the flow of one field from a set of starts, and proving conditions along the way.

A step is a Taylor series in ball arithmetic from the centre of the set, with Lagrange's remainder. The series of the
variational equation carries the rest of the set, as in Lohner's method. Between kinks the field is analytic, and a step
ends just before one; short steps of the first order, which need only a Lipschitz field, then cross it.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from flint import arb, arb_mat, arb_poly, arb_series, ctx

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.formulas import Atom, Formula
from lyapswitch.core.expressions.graph import Expr
from lyapswitch.falsification.confirm import balls
from lyapswitch.falsification.confirm.enclosures import Box, Branch, EnclosureError, Zonotope, doubles, sign

BITS = 64
MAX_STEPS = 20_000  # in one flow, those that are refused included
MAX_CROSSING = 500  # steps of the first degree in a row; a motion that runs along a kink would take no others
MAX_PIECES = 4000  # of time, beyond one a step, in the proof that a condition holds along a tube
LOST = 0.5  # a set is given up once it has grown by this share of the state's size


class Segment(NamedTuple):
    """Between times 0 and `length`, each motion's state at time t lies in the values of `paths` at t.

    The segment of a delay has the length 0 and constant paths, which hold the states all through the delay.
    """

    paths: list[arb_poly]
    length: arb

    def box(self, low: float = 0.0, high: float = 1.0) -> Box:
        """The states between those shares of the length."""
        times = arb(low).union(arb(high)) * self.length
        return [path(times) for path in self.paths]


class Step(NamedTuple):
    """`centre` holds the motion from the set's centre, and `slopes[k]` the k-th coefficient of the flow's Jacobian."""

    segment: Segment
    centre: list[arb_poly]
    slopes: list[arb_mat]

    def carry(self, states: Zonotope, length: arb) -> Zonotope:
        slopes = functools.reduce(lambda total, term: total * length + term, self.slopes[::-1])
        return states.affine([path(length) for path in self.centre], slopes)


@contextmanager
def _arithmetic(terms: int) -> Iterator[None]:
    before, ctx.cap = ctx.cap, terms
    try:
        with balls.precision(BITS):
            yield
    finally:
        ctx.cap = before


def _coefficients(series: Any, count: int) -> list[Any]:
    found = series.coeffs()[:count] if isinstance(series, arb_series) else [series]
    return found + [0] * (count - len(found))


def _solution(field: Branch, start: Box, degree: int) -> list[Any]:
    """The Taylor series of the solutions from the box, by Picard's iteration, each round of which gains a degree."""
    if degree == 1:
        return [arb_series([y, rate], prec=2) for y, rate in zip(start, field.values(start), strict=True)]
    series = [arb_series([y], prec=1) for y in start]
    for known in range(1, degree + 1):
        rates = (r if isinstance(r, arb_series) else arb_series([r], prec=known) for r in field.values(series))
        series = [rate.integral() + y for y, rate in zip(start, rates, strict=True)]
    return series


def _variation(field: Branch, solution: list[Any], degree: int) -> list[arb_mat]:
    """The Taylor coefficients of V′ = Df·V, V(0) = I, along the solutions."""
    n, found = field.n, [balls.identity(field.n)]
    if degree:
        along = [y[0] if degree == 1 else arb_series(y.coeffs()[:degree], prec=degree) for y in solution]
        entries = [_coefficients(entry, degree) for entry in field.slopes(along)]
        slopes = [arb_mat(n, n, terms) for terms in zip(*entries, strict=True)]
        for k in range(degree):
            found.append(sum((slopes[j] * found[k - j] for j in range(k)), slopes[k]) / (k + 1))
    return found


class Integrator:
    """Encloses the flow of dy/dt = field, whose variables are the states alone.

    Args:
        field: one expression for each state. It must be Lipschitz along the motions.
        scale: the size of each state.
        tolerance: the error that one step may add, relative to `scale` or to the state if that is larger. It decides
            only how tight the enclosure is.
    """

    def __init__(self, field: Sequence[Expr], scale: np.ndarray, tolerance: float = 1e-10) -> None:
        if any(part.free >> len(field) for part in field):
            raise ValueError("the field must depend on the states alone")
        self.scale, self.tolerance = scale, tolerance
        self.degree = max(4, round(-1.3 * math.log10(tolerance)))
        with balls.precision(BITS):
            self.field = Branch(field, len(field))
        self.scalar = functools.cache(lambda expr: Branch([expr], len(field)))

    def flow(self, start: Zonotope, duration: float, delay: Zonotope | None = None) -> Tube:
        """Enclose every motion from `start` for that time.

        Args:
            delay: a short time that is added to the duration and may differ from motion to motion, as a set with one
                row that can be stacked with `start`. It must not be negative.

        Raises:
            EnclosureError: if the field is undefined or not Lipschitz on the way, the set grows too wide, or the steps
                run out.
            OutOfTimeError: if the time limit passes.
        """
        if not duration >= 0:
            raise ValueError("the duration must not be negative")
        states, left, segments, crossing = start, Fraction(duration), [], 0
        self._tries, self._lengths = 0, {True: duration, False: duration}
        widest = (start.radii() / self.scale).max()
        with _arithmetic(self.degree + 1), np.errstate(all="ignore"):
            while left > 0:
                if crossing > MAX_CROSSING or (states.radii() / self.scale).max() > widest + LOST * self._size(states):
                    raise EnclosureError
                step, length = self._advance(states, left)
                crossing = crossing + 1 if len(step.slopes) == 2 else 0
                segments.append(step.segment._replace(length=balls.ball(length)))
                states, left = step.carry(states, balls.ball(length)), left - length
            if delay is not None:
                states, last = self._slip(states, delay)
                segments.append(last)
        return Tube(self, segments, states)

    def _size(self, states: Zonotope) -> float:
        return max(1.0, np.abs(states.centre / self.scale).max())

    def _advance(self, states: Zonotope, left: Fraction) -> tuple[Step, Fraction]:
        """A step of high degree up to the next kink or, if that is very near, one of the first degree across it."""
        branch = self.field.on(states.box())
        if branch.smooth and (found := self._step(branch, states, left)):
            step, length = found
            share = self._before_kinks(branch, step.segment)
            if share > 0.1 * math.sqrt(self.tolerance):
                return step, length * Fraction(share)
        if found := self._step(None, states, left):
            return found
        raise EnclosureError

    def _step(self, smooth: Branch | None, states: Zonotope, left: Fraction) -> tuple[Step, Fraction] | None:
        """About the longest step that keeps to the tolerance: in a smooth branch, or else of the first degree."""
        degree, point, radii = self.degree if smooth else 1, states.point(), states.radii()
        order = (2 * degree + 2) // 3  # of the Jacobian, whose error is multiplied by the width of the set
        rates, size = self.field.values(point), self._size(states)
        speed, allowed = np.abs(doubles(rates)[0] / self.scale).max(), self.tolerance * size * self.scale
        if smooth:
            known = guess = [_coefficients(y, degree) for y in _solution(smooth, point, degree - 1)]
            slopes = _variation(smooth, _solution(smooth, states.box(), order - 2), order - 1)
        else:
            known, guess = [[y] for y in point], [[y, rate] for y, rate in zip(point, rates, strict=True)]
            slopes = [balls.identity(self.field.n)]
        h, margin = self._lengths[bool(smooth)], 2 * (radii + allowed)
        while h > 1e-16 * left:
            check_time()
            self._tries += 1
            if self._tries > MAX_STEPS:
                raise EnclosureError
            length = min(Fraction(h), left)
            h, span = float(length), balls.ball(length)
            rough = Segment([arb_poly(y) for y in guess], span).box()
            rough = [y + arb(0, y.rad() / 16 + pad) for y, pad in zip(rough, margin.tolist(), strict=True)]
            branch = smooth or self.field.on(rough)
            wide = _solution(branch, rough, degree)
            last = [y[degree] for y in wide]  # Lagrange's remainder for the centre
            for _ in range(0 if smooth else 2):  # the centre keeps to a far smaller box than the whole set does
                path = Segment([arb_poly([y, rate]) for y, rate in zip(point, last, strict=True)], span)
                last = self.field.values(path.box())
            error = (doubles([term * span**degree for term in last])[1] / allowed).max()
            if not smooth:  # a kink blurs the set by about the square of its width, however short the steps are
                error = min(error, (4 * h * speed / (radii / self.scale).max()) ** 2)
            elif not error <= 1 and h * speed < 0.1 * math.sqrt(self.tolerance) * size:
                return None
            factor = 0.9 * (error + 1e-30) ** (-1 / (degree + 1)) if np.isfinite(error) else 0.25
            if not error <= 1:
                h *= max(factor, 0.25 if smooth else 1e-3)
                continue
            variation = _variation(branch, wide, order)
            sizes = arb_mat([[entry.abs_upper() for entry in row] for row in variation[1].tolist()]) * span
            if not all(entry < 1e6 for entry in sizes.entries()):
                h *= 0.25
                continue
            # While the motions keep to `rough`, Grönwall's inequality puts the flow's Jacobian in this matrix.
            gain = arb_mat([[arb(0, entry.abs_upper()) for entry in row] for row in sizes.exp().tolist()])
            spread = (gain * balls.column(radii.tolist())).entries()
            centre = [arb_poly([*y, term]) for y, term in zip(known, last, strict=True)]
            segment = Segment([path + part for path, part in zip(centre, spread, strict=True)], span)
            # The motions are strictly inside `rough` for as long as they have not left it, so they never do.
            if all(y.is_finite() and outer.contains_interior(y) for outer, y in zip(rough, segment.box(), strict=True)):
                self._lengths[bool(smooth)] = h * min(factor, 2.0 if smooth else 10.0)
                return Step(segment, centre, [*slopes, variation[order] * gain]), length
            beyond = [
                part + (term - (0 if smooth else rate)) * span**degree
                for part, term, rate in zip(spread, last, rates, strict=True)
            ]
            needed = np.nan_to_num(np.abs(doubles(beyond)).sum(axis=0))
            h, margin = 0.7 * h, np.clip(2 * needed, margin, 100 * margin.max())
        return None

    def _slip(self, states: Zonotope, delay: Zonotope) -> tuple[Zonotope, Segment]:
        """The set after a short time, in which it moves at the mean of the field over a small box."""
        (times,), box = delay.box(), states.box()
        if not times >= 0:
            raise ValueError("a delay must not be negative")
        span = times.union(arb(0))
        speed = np.abs(doubles(self.field.values(box))[0] / self.scale).max() * float(span.upper())
        rough = [y + arb(0, 2 * speed * size + y.rad()) for y, size in zip(box, self.scale.tolist(), strict=True)]
        rates = self.field.values(rough)
        lipschitz = all(entry.is_finite() for entry in self.field.jacobian(rough).entries())
        inside = all(o.contains_interior(y + span * rate) for o, y, rate in zip(rough, box, rates, strict=True))
        if not (lipschitz and inside):
            raise EnclosureError
        slopes = arb_mat([[*row, rate] for row, rate in zip(balls.identity(len(box)).tolist(), rates, strict=True)])
        values = [y + delay.point()[0] * rate for y, rate in zip(states.point(), rates, strict=True)]
        return Zonotope.stack([states, delay]).affine(values, slopes), Segment([arb_poly([y]) for y in rough], arb(0))

    def rate(self, expr: Expr, box: Box, field: Branch | None = None) -> arb:
        """The expression's rate of change along the field, all over the box."""
        return (self.scalar(expr).jacobian(box) * balls.column((field or self.field).values(box)))[0, 0]

    def _before_kinks(self, branch: Branch, segment: Segment) -> float:
        """A share of the segment, nearly the largest, over which the branch is the field."""

        def positive(kink: Expr, box: Box) -> bool:
            return bool(self.scalar(kink).values(box)[0] > 0)

        def clear(kink: Expr, share: float) -> bool:
            if positive(kink, box := segment.box(0.0, share)):
                return True
            at_ends = positive(kink, segment.box(share, share)) and positive(kink, segment.box(0.0, 0.0))
            return at_ends and bool(sign(self.rate(kink, box, branch)))

        share = 1.0
        for kink in branch.kinks:
            if not clear(kink, share):
                low, high = 0.0, share
                while high - low > 0.05 * math.sqrt(self.tolerance):
                    middle = (low + high) / 2
                    low, high = (middle, high) if clear(kink, middle) else (low, middle)
                share = low
        return share


class Tube:
    """Every motion of a flow: `end` holds its last state, and `segments` hold its states on the way, in order."""

    def __init__(self, integrator: Integrator, segments: list[Segment], end: Zonotope) -> None:
        self.integrator, self.segments, self.end = integrator, segments, end

    def satisfies(self, condition: Formula, starts_on: Iterable[Expr] = (), ends_on: Iterable[Expr] = ()) -> bool:
        """True only if the condition holds at every instant of every motion.

        The caller may know that some of its expressions are exactly zero at the start of a motion, or at the end. The
        answer is then about such motions, and at those two instants it reads `<` as `<=` for those expressions.
        """
        with balls.precision(BITS):
            until = {g: self._monotone(g, from_end=False) for g in starts_on}
            since = {g: len(self.segments) - self._monotone(g, from_end=True) for g in ends_on}

            def sure(atom: Atom, start: float, end: float, negative: Callable[[Expr], bool]) -> bool:
                g, relation = atom
                is_monotone = end <= until.get(g, 0) or start >= since.get(g, math.inf)
                return relation != "==" and (is_monotone or negative(g))

            pending = [(k, 0.0, 1.0) for k in range(len(self.segments))]
            for _ in range(len(pending) + MAX_PIECES):
                if not pending:
                    return True
                check_time()
                k, low, high = pending.pop()
                negative = self._negative(self.segments[k], low, high)
                if not any(all(sure(atom, k + low, k + high, negative) for atom in case) for case in condition):
                    if high - low < 1e-9:
                        return False
                    pending += [(k, low, (low + high) / 2), (k, (low + high) / 2, high)]
        return False

    def reaches(self, condition: Formula) -> bool:
        """True only if there is an instant, before any delay, at which every motion satisfies the condition."""
        with balls.precision(BITS):
            timed = (segment for segment in self.segments if segment.length > 0)
            instants = (self._negative(segment, k / 8, k / 8) for segment in timed for k in range(9))
            return any(
                all(relation != "==" and negative(g) for g, relation in case)
                for negative in instants
                for case in condition
            )

    def _negative(self, segment: Segment, low: float, high: float) -> Callable[[Expr], bool]:
        """A test that an expression is negative on that part of the segment: directly, or from its rate of change."""
        box, middle = segment.box(low, high), (low + high) / 2

        def negative(expr: Expr) -> bool:
            values = self.integrator.scalar(expr).values
            if values(box)[0] < 0:
                return True
            change = self.integrator.rate(expr, box) * segment.length * arb(0, high - middle)
            return bool(not segment.length.is_zero() and values(segment.box(middle, middle))[0] + change < 0)

        return negative

    def _monotone(self, expr: Expr, from_end: bool) -> float:
        """For how many segments the expression falls from the start, or rises to the end."""
        for k, segment in enumerate(self.segments[::-1] if from_end else self.segments):
            for share in (2.0**-j for j in range(30)):
                box = segment.box(1 - share, 1.0) if from_end else segment.box(0.0, share)
                if sign(self.integrator.rate(expr, box)) == (1 if from_end else -1):
                    break
            else:
                return k
            if share < 1:
                return k + share
        return len(self.segments)
