"""`converge`: the smaller system that some combinations of the states obey. docs/proofs.md has the theorem.

Its coordinates are the expressions that must tend to zero, and whatever drives them. The `others` are plain states that
complete them to a basis. One that the coordinates' motion still reads is replaced by a parameter with a range.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from lyapswitch.core.documents import Node
from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.graph import (
    ZERO,
    Expr,
    Vector,
    combine,
    substitute,
)
from lyapswitch.core.model.abstraction import Abstraction
from lyapswitch.core.model.basis import Basis, read_by, weights_in
from lyapswitch.core.model.domain import Domain
from lyapswitch.core.model.homogeneity import inhomogeneity
from lyapswitch.core.model.reader import KEYS, Reader
from lyapswitch.core.model.system import Projection, System
from lyapswitch.core.taylor.tape import Tape, bounds

MAX_RANGES = 32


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
    basis, values = Basis(whole), {}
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
    rows = np.array([[(weights_in(form, n) or {}).get(i, 0) for i in range(n)] for form in forms], float) * domain.scale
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
    basis = Basis(system)
    for text, expr in asked.items():
        if weights_in(expr, system.n):
            basis.add(expr, text)
    if not typed:
        values = dict(enumerate(point)) | dict.fromkeys(basis.forms, ZERO)
        point = tuple(substitute(list(basis.states.values()), values))
    wanted = len(basis.forms)
    for text, expr in asked.items():
        if not Projection(system, system.y, system.y, {text: expr}, point, False).met_at(point):
            node.fail(f"`{text}` is not zero at the equilibrium; give an `equilibrium` at which all these are zero")
        if not weights_in(expr, system.n):
            for i in read_by([expr], range(system.n)):
                basis.add(system.y[i])
    if not basis.forms:
        node.fail("none of these reads a state")
    while drivers := _drivers(basis, point):
        for form in drivers:
            basis.add(form)
    abstraction = Abstraction(basis)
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


def _drivers(basis: Basis, point: Vector) -> list[Expr]:
    """Forms that must converge too: those that move the coordinates off their equilibrium, or that a `where` reads.

    This only chooses the coordinates. Any choice gives a true claim.
    """
    system, at_point = basis.system, dict(enumerate(point))
    settled = dict(zip(basis.forms, substitute(list(basis.forms.values()), at_point), strict=True))
    walls = basis.express([atom.expr for mode in system.modes.values() for case in mode.where for atom in case])
    found = [system.y[i] for i in read_by(walls, basis.others)]

    def may_settle(i: int) -> bool:
        parts = [image[i] - (0 if is_rate else system.y[i]) for image, is_rate in basis.motions()]
        rates = _settled(basis.express(parts), settled)
        return all(rate.free or rate is ZERO for rate in rates)  # an angle that turns at a steady rate does not

    for image, is_rate in basis.motions():
        moved = basis.moved(image, is_rate)
        relays = basis.express([system.signs[name] for name in system.signs_in(moved)])
        found += [system.y[i] for i in filter(may_settle, read_by(relays, basis.others))]
        for push in _settled(moved, settled):
            read = list(filter(may_settle, read_by([push], basis.others)))
            if read and len(weights := weights_in(push, system.n) or {}) == len(read):
                found.append(combine((weight / weights[read[0]], system.y[i]) for i, weight in weights.items()))
            elif read and not is_zero(push):
                found += [system.y[i] for i in read]
    return found
