"""The system that some forms of the states obey, with parameters in place of what they read of the other states."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from lyapswitch.core.expressions.formulas import Formula, both, compare, either
from lyapswitch.core.expressions.graph import (
    ONE,
    ZERO,
    Expr,
    Op,
    Vector,
    fold,
    rebuild,
    substitute,
    total,
    variable,
    walk,
)
from lyapswitch.core.expressions.parser import Requirement
from lyapswitch.core.model.basis import Basis, read_by, weights_in
from lyapswitch.core.model.domain import Domain
from lyapswitch.core.model.system import Projection, System

BOUNDED = (Op.SIN, Op.COS, Op.TANH)


class Abstraction:
    """Replaces what the coordinates read of the others by parameters.

    `ranges` has the nodes that are replaced: a bounded function of the others, or one of them that is `confined` to its
    side of the domain, which must then be proved. The rest are read by nothing, and must only not escape to infinity.
    """

    def __init__(self, basis: Basis) -> None:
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
        self.signs = {name: argument for name, argument in arguments if not read_by([argument], others)}

    def _growth(self, exprs: Sequence[Expr]) -> float:
        """At least the degree with which they grow in the others."""

        def rule(node: Expr, degrees: list[float]) -> float:
            if node.op in BOUNDED or not read_by([node], self.basis.others):
                return 0
            if node.op is Op.PRODUCT:
                return sum(degrees)
            return max(degrees, default=1) if node.op in (Op.VARIABLE, Op.SUM, Op.AFFINE, Op.ABS) else 2 * max(degrees)

        return max(fold(exprs, rule))

    def _note(self, exprs: Sequence[Expr]) -> None:
        pending, seen, domain = list(exprs), set(), self.whole.domain
        while pending:
            if (node := pending.pop()) not in seen and read_by([node], self.basis.others):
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
    weights = [weights_in(form, system.n) or {} for form in forms]
    if domain.radius is not None and (system.is_global or all(list(own.values()) == [1] for own in weights)):
        centre = centre if system.is_global else substitute(forms, dict(enumerate(domain.middle)))
        return Domain(tuple(c - domain.radius for c in centre), tuple(c + domain.radius for c in centre), domain.radius)
    middles = substitute(forms, dict(enumerate(domain.middle)))
    reach = [total(abs(w) * (domain.high[i] - domain.middle[i]) for i, w in own.items()) for own in weights]
    low, high = (tuple(m + side * r for m, r in zip(middles, reach, strict=True)) for side in (-1, 1))
    return Domain(low, high)
