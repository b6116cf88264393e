"""`converge`: the smaller system that some combinations of the states obey. docs/proofs.md has the theorem.

Its coordinates are the expressions that must tend to zero, and whatever drives them. The `others` are plain states that
complete them to a basis. One that the coordinates' motion still reads is replaced by a parameter with a range.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from lyapswitch.core.documents import Node
from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.formulas import Formula, both, compare, either
from lyapswitch.core.expressions.graph import (
    ONE,
    ZERO,
    Expr,
    Op,
    Vector,
    apply,
    combine,
    fold,
    linear_form,
    rebuild,
    substitute,
    total,
    variable,
    walk,
)
from lyapswitch.core.expressions.parser import Requirement
from lyapswitch.core.model.domain import Domain
from lyapswitch.core.model.homogeneity import inhomogeneity
from lyapswitch.core.model.reader import KEYS, Reader
from lyapswitch.core.model.system import Projection, System
from lyapswitch.core.taylor.tape import Tape, bounds

MAX_RANGES = 32
BOUNDED = (Op.SIN, Op.COS, Op.TANH)


def _weights(form: Expr, n: int) -> dict[int, Fraction] | None:
    """The weight of each state, if the expression is affine in them with rational weights and reads nothing else."""
    terms = {term: weight for term, weight in linear_form(form)[1].items() if term.free}
    if all(term.op is Op.VARIABLE and term.data < n for term in terms):
        return {term.data: weight for term, weight in terms.items()}
    return None


def _read(exprs: Iterable[Expr], among: Iterable[int]) -> list[int]:
    free = 0
    for expr in exprs:
        free |= expr.free
    return [i for i in among if free >> i & 1]


class _Basis:
    """Independent affine `forms` of the states. Each takes the place, and the variable, of one state: its pivot.

    `states` gives each state in the new variables.
    """

    def __init__(self, system: System) -> None:
        self.system, self.forms, self.labels = system, dict[int, Expr](), dict[int, str]()
        self.states = dict(enumerate(system.y))
        self._expressed: dict[Expr, Expr] = {}

    @property
    def others(self) -> list[int]:
        return [i for i in range(self.system.n) if i not in self.forms]

    def add(self, form: Expr, label: str = "") -> None:
        (known,) = substitute([form], self.states)
        weights, own = _weights(known, self.system.n) or {}, _weights(form, self.system.n) or {}
        if pivots := _read([known], self.others):
            pivot, names, self._expressed = pivots[-1], self.system.states, {}
            solved = variable(pivot) + (variable(pivot) - known) / weights[pivot]
            self.states = dict(enumerate(substitute(list(self.states.values()), {pivot: solved})))
            written = " + ".join(names[i] if w == 1 else f"{w}*{names[i]}" for i, w in sorted(own.items()))
            self.forms[pivot], self.labels[pivot] = form, label or written.replace("+ -", "- ").replace("- 1*", "- ")

    def express(self, exprs: Sequence[Expr]) -> Vector:
        """In the new variables, without the others that can be shown to cancel.

        Each is rewritten only once: a neuron that is built twice is two nodes, and parameters replace nodes.
        """
        fresh = [expr for expr in exprs if expr not in self._expressed]
        for expr, found in zip(fresh, fold(substitute(fresh, self.states), self._separated), strict=True):
            smooth = not any(node.op in (Op.ABS, Op.POWER, Op.RECIPROCAL, Op.LOG) for node in walk([found]))
            for i in _read([found], self.others):
                if smooth and is_zero(derivative([found], {i: ONE})[0]):
                    (found,) = substitute([found], {i: ZERO})
            self._expressed[expr] = found
        return tuple(self._expressed[expr] for expr in exprs)

    def _separated(self, node: Expr, args: list[Expr]) -> Expr:
        """The sine or cosine of a sum by the angle formulas, so that the others stand in terms of their own."""
        if node.op in (Op.SIN, Op.COS):
            theirs = combine((w, term) for term, w in linear_form(args[0])[1].items() if _read([term], self.others))
            if theirs is not ZERO and (ours := args[0] - theirs).free:
                a, b, c, d = (apply(op, part) for part in (theirs, ours) for op in (Op.SIN, Op.COS))
                return a * d + b * c if node.op is Op.SIN else b * d - a * c
        return node if tuple(args) == node.args else rebuild(node.op, args, node.data)

    def moved(self, image: Vector, is_rate: bool) -> Vector:
        """The forms' rates along a field, or their values after a step or a reset."""
        forms, values = list(self.forms.values()), dict(enumerate(image))
        return self.express(derivative(forms, values) if is_rate else substitute(forms, values))

    def motions(self) -> Iterator[tuple[Vector, bool]]:
        """Each field and reset, and whether it is a rate."""
        yield from ((mode.field, not self.system.discrete) for mode in self.system.modes.values())
        yield from ((switch.reset, False) for switch in self.system.switches if switch.reset)


def projected(reader: Reader, point: Vector) -> System:
    """The system that the expressions of `converge` obey, about their values at the equilibrium.

    Unless the problem gives `equilibrium`, the point is moved to where the affine expressions are zero.

    Raises:
        InputError: if one is not zero there.
    """
    system, node = reader.system, reader.keys["converge"]
    for key in reader.keys.keys() - {*KEYS, "goal", "exclude", "converge"}:
        node.fail(f"cannot go with `{key}`, which is about the whole state; ask the two in separate problems")
    if system.inputs:
        node.fail("a controller is designed only for every state to converge; give a `controller`")
    items = node.value if isinstance(node.value, list) else [node]
    asked = {" ".join(item.text().split()): reader.quantity(item) for item in items}
    system = replace(system, requirements=tuple(reader.requirements))
    found = _smallest(system, asked, point, "equilibrium" in reader.keys, node)
    if found.is_global and (cause := inhomogeneity(found)):
        node.fail(f"'domain' is missing; only a homogeneous system needs none, and about this point {cause}")
    if not (found.domain.contains(np.zeros((1, found.n)))[0] and _attained(found)):
        node.fail("the point at which these are zero must lie in the domain")
    return found


def _attained(system: System) -> bool:
    """Whether a state of the user's domain is shown to give the coordinates their values at the equilibrium.

    Their own box may be larger than that domain's image, so it is not enough that it holds those values.
    """
    part = system.projection
    assert part is not None
    whole, domain = part.whole, part.whole.domain
    if part.same_domain or (system.n == 1 and domain.radius is None):
        return True
    basis, values = _Basis(whole), {}
    for form, value in zip(part.forms, system.origin, strict=True):
        basis.add(form)
        values[next(reversed(basis.forms))] = value

    def serves(others: Sequence[Expr]) -> bool:
        state = substitute(list(basis.states.values()), dict(enumerate(others)) | values)
        return all(bounds(wall)[1] <= 0 for wall in domain.walls(tuple(state)))

    return serves(part.point) or serves(_most_central(domain, part.forms, system.centre))


def _most_central(domain: Domain, forms: Vector, values: np.ndarray) -> list[Expr]:
    """A guess at the state with those values of the forms that lies deepest in the domain, in short fractions."""
    n, middle = len(domain.low), domain.box.mean(axis=0)
    rows = np.array([[(_weights(form, n) or {}).get(i, 0) for i in range(n)] for form in forms], float) * domain.scale
    gaps = values - Tape(forms)(middle[None])[0]
    shares = np.linalg.lstsq(rows, gaps)[0]
    if domain.radius is None and np.abs(shares).max() >= 1:
        from scipy.optimize import linprog

        # The greatest multiple of the gaps that a state of the box gives.
        best = linprog(-np.eye(n + 1)[n], A_eq=np.c_[rows, -gaps], b_eq=0 * gaps, bounds=[(-1, 1)] * n + [(0, 1e6)]).x
        shares = best[:n] / best[n] if best is not None and best[n] > 0 else shares
    sides = zip(domain.middle, domain.high, shares.tolist(), strict=True)
    return [centre + (high - centre) * Fraction(share).limit_denominator() for centre, high, share in sides]


def _smallest(system: System, asked: Mapping[str, Expr], point: Vector, typed: bool, node: Node) -> System:
    basis = _Basis(system)
    for text, expr in asked.items():
        if _weights(expr, system.n):
            basis.add(expr, text)
    if not typed:
        values = dict(enumerate(point)) | dict.fromkeys(basis.forms, ZERO)
        point = tuple(substitute(list(basis.states.values()), values))
    wanted = len(basis.forms)
    for text, expr in asked.items():
        if not Projection(system, system.y, system.y, {text: expr}, point, False).met_at(point):
            node.fail(f"`{text}` is not zero at the equilibrium; give an `equilibrium` at which all these are zero")
        if not _weights(expr, system.n):
            for i in _read([expr], range(system.n)):
                basis.add(system.y[i])
    if not basis.forms:
        node.fail("none of these reads a state")
    while drivers := _drivers(basis, point):
        for form in drivers:
            basis.add(form)
    abstraction = _Abstraction(basis)
    # A parameter needs a range, and has one value in a step: it cannot stand for a state before and after a reset.
    two_points = system.discrete and any(switch.reset for switch in system.switches)
    replaced = abstraction.ranges or len(abstraction.signs) < len(system.signs)
    if not basis.others or (replaced and (system.is_global or two_points)):
        whole = Projection(system, system.y, system.y, dict(asked), point, exact=wanted == system.n)
        return replace(system.about(point), projection=whole)
    if len(abstraction.ranges) > MAX_RANGES:
        node.fail(f"their motion reads more than {MAX_RANGES} other states, or bounded functions of them")
    reduced = abstraction.system(asked, point, exact=len(basis.forms) == wanted and not abstraction.ranges)
    return reduced.about(tuple(substitute(list(basis.forms.values()), dict(enumerate(point)))))


def _settled(exprs: Vector, values: Mapping[int, Expr]) -> Sequence[Expr]:
    try:
        return substitute(exprs, values)
    except ZeroDivisionError:
        return exprs


def _drivers(basis: _Basis, point: Vector) -> list[Expr]:
    """Forms that must converge too: those that move the coordinates off their equilibrium, or that a `where` reads.

    This only chooses the coordinates. Any choice gives a true claim.
    """
    system, at_point = basis.system, dict(enumerate(point))
    settled = dict(zip(basis.forms, substitute(list(basis.forms.values()), at_point), strict=True))
    walls = basis.express([atom.expr for mode in system.modes.values() for case in mode.where for atom in case])
    found = [system.y[i] for i in _read(walls, basis.others)]

    def may_settle(i: int) -> bool:
        parts = [image[i] - (0 if is_rate else system.y[i]) for image, is_rate in basis.motions()]
        rates = _settled(basis.express(parts), settled)
        return all(rate.free or rate is ZERO for rate in rates)  # an angle that turns at a steady rate does not

    for image, is_rate in basis.motions():
        moved = basis.moved(image, is_rate)
        relays = basis.express([system.signs[name] for name in system.signs_in(moved)])
        found += [system.y[i] for i in filter(may_settle, _read(relays, basis.others))]
        for push in _settled(moved, settled):
            read = list(filter(may_settle, _read([push], basis.others)))
            if read and len(weights := _weights(push, system.n) or {}) == len(read):
                found.append(combine((weight / weights[read[0]], system.y[i]) for i, weight in weights.items()))
            elif read and not is_zero(push):
                found += [system.y[i] for i in read]
    return found


class _Abstraction:
    """Replaces what the coordinates read of the others by parameters.

    `ranges` has the nodes that are replaced: a bounded function of the others, or one of them that is `confined` to its
    side of the domain, which must then be proved. The rest are read by nothing, and must only not escape to infinity.
    """

    def __init__(self, basis: _Basis) -> None:
        self.basis, self.whole = basis, basis.system
        system, others = self.whole, basis.others
        needs = [*system.requirements, *(need for mode in system.modes.values() for need in mode.requirements)]
        needs += [need for switch in system.switches for need in switch.requirements]
        exprs = [part for image, is_rate in basis.motions() for part in basis.moved(image, is_rate)]
        exprs += basis.express([atom.expr for formula in system.formulas for case in formula for atom in case])
        exprs += basis.express([need.expr for need in needs])
        self.ranges: dict[Expr, tuple[Expr, Expr]] = {}
        self.confined: list[int] = []
        own = {i: basis.express([image[i] for image, _ in basis.motions()]) for i in others}
        exprs += [system.y[i] for i in others if not system.discrete and self._growth(own[i]) > 1]
        while exprs:
            self._note(exprs)
            fresh = [i for i in others if system.y[i] in self.ranges and i not in self.confined]
            self.confined, exprs = self.confined + fresh, [part for i in fresh for part in own[i]]
        arguments = zip(system.signs, basis.express(list(system.signs.values())), strict=True)
        self.signs = {name: argument for name, argument in arguments if not _read([argument], others)}

    def _growth(self, exprs: Sequence[Expr]) -> float:
        """At least the degree with which they grow in the others."""

        def rule(node: Expr, degrees: list[float]) -> float:
            if node.op in BOUNDED or not _read([node], self.basis.others):
                return 0
            if node.op is Op.PRODUCT:
                return sum(degrees)
            return max(degrees, default=1) if node.op in (Op.VARIABLE, Op.SUM, Op.AFFINE, Op.ABS) else 2 * max(degrees)

        return max(fold(exprs, rule))

    def _note(self, exprs: Sequence[Expr]) -> None:
        pending, seen, domain = list(exprs), set(), self.whole.domain
        while pending:
            if (node := pending.pop()) not in seen and _read([node], self.basis.others):
                seen.add(node)
                if node.op in BOUNDED:
                    self.ranges[node] = -ONE, ONE
                elif node.op is Op.VARIABLE:
                    self.ranges[node] = domain.low[node.data], domain.high[node.data]
                else:
                    pending += node.args

    def system(self, asked: Mapping[str, Expr], point: Vector, exact: bool) -> System:
        basis, whole = self.basis, self.whole
        ranges = {whole.names[name]: (name, ends) for name, ends in whole.ranges.items() if name not in self.signs}
        for k, (node, ends) in enumerate(self.ranges.items(), 1):
            name = whole.states[node.data] if node.op is Op.VARIABLE else f"{node.op.name.lower()}(...) {k}"
            ranges[node] = name, ends
        ranges |= {whole.names[name]: (name, (-ONE, ONE)) for name in self.signs}
        new = {node: variable(k) for k, node in enumerate([*map(variable, basis.forms), *ranges])}

        def replaced(node: Expr, args: list[Expr]) -> Expr:
            if node in new or node.op is Op.VARIABLE:
                return new.get(node, variable(len(new)))
            return rebuild(node.op, args, node.data) if node.free else node

        def renumbered(exprs: Sequence[Expr]) -> Vector:
            found = tuple(fold(exprs, replaced))
            if any(part.free >> len(new) for part in found):
                raise RuntimeError("a state that `converge` leaves out is still read")
            return found

        def formula(cases: Formula) -> Formula:
            return either(
                both(compare(renumbered(basis.express([g]))[0], relation) for g, relation in case) for case in cases
            )

        def needs(requirements: Sequence[Requirement]) -> tuple[Requirement, ...]:
            return tuple(need._replace(expr=renumbered(basis.express([need.expr]))[0]) for need in requirements)

        modes = {
            name: replace(
                mode,
                field=renumbered(basis.moved(mode.field, not whole.discrete)),
                where=formula(mode.where),
                requirements=needs(mode.requirements),
                where_requirements=needs(mode.where_requirements),
            )
            for name, mode in whole.modes.items()
        }
        switches, still = [], tuple(map(variable, range(len(basis.forms))))
        for switch in whole.switches:
            reset = switch.reset and renumbered(basis.moved(switch.reset, False))
            kept = replace(switch, guard=formula(switch.guard), reset=reset, requirements=needs(switch.requirements))
            switches.append(replace(kept, reset=None, resets_others=True) if reset == still else kept)
        forms, barriers = tuple(basis.forms.values()), []
        for i in self.confined:
            for image, is_rate in basis.motions():
                (value,) = renumbered(basis.express([image[i]]))
                barriers += _barriers(whole, i, new[whole.y[i]], value, is_rate)
        domain, single = _image(whole, forms, point), all(form.free.bit_count() == 1 for form in forms)
        projection = Projection(
            whole,
            forms,
            renumbered(substitute(list(basis.states.values()), {i: point[i] for i in basis.others})),
            dict(zip(asked, renumbered(basis.express(list(asked.values()))), strict=True)),
            point,
            exact and len(self.signs) == len(whole.signs),
            whole.is_global or (single and (domain.radius is None) == (whole.domain.radius is None)),
            tuple(barriers),
        )
        return System(
            states=tuple(basis.labels.values()),
            ranges=dict(ranges.values()),
            names={name: new[node] for node, (name, _) in ranges.items()},
            discrete=whole.discrete,
            origin=(ZERO,) * len(forms),
            domain=domain,
            modes=modes,
            switches=tuple(switches),
            arbitrary=whole.arbitrary,
            dwell=whole.dwell,
            requirements=needs(whole.requirements),
            is_global=whole.is_global,
            signs=dict(zip(self.signs, renumbered(list(self.signs.values())), strict=True)),
            average=whole.average,
            projection=projection,
        )


def _barriers(system: System, state: int, parameter: Expr, value: Expr, is_rate: bool) -> list[tuple[str, Expr]]:
    """Quantities that are all at most zero if a state with that rate, or next value, keeps to its range."""
    name, low, high = system.states[state], system.domain.low[state], system.domain.high[state]
    if not is_rate:
        return [] if value is parameter else [(name, low - value), (name, value - high)]
    if any(node.op is Op.POWER and node.free & parameter.free for node in walk([value])):
        return [(name, ONE)]  # a field that is not Lipschitz may leave a wall along which it lies
    try:
        return [(name, side * substitute([value], {parameter.data: end})[0]) for side, end in ((-1, low), (1, high))]
    except ZeroDivisionError:
        return [(name, ONE)]


def _image(system: System, forms: Vector, point: Vector) -> Domain:
    """The least box that holds the forms' values on the domain's box; or the same ball, if they are plain states."""
    domain, centre = system.domain, substitute(forms, dict(enumerate(point)))
    weights = [_weights(form, system.n) or {} for form in forms]
    if domain.radius is not None and (system.is_global or all(list(own.values()) == [1] for own in weights)):
        centre = centre if system.is_global else substitute(forms, dict(enumerate(domain.middle)))
        return Domain(tuple(c - domain.radius for c in centre), tuple(c + domain.radius for c in centre), domain.radius)
    middles = substitute(forms, dict(enumerate(domain.middle)))
    reach = [total(abs(w) * (domain.high[i] - domain.middle[i]) for i, w in own.items()) for own in weights]
    low, high = (tuple(m + side * r for m, r in zip(middles, reach, strict=True)) for side in (-1, 1))
    return Domain(low, high)
