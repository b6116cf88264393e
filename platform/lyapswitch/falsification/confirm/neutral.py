"""Modes whose linearisation decides nothing, or that have none, and which still do not bring the state to x*."""

from fractions import Fraction

from flint import fmpq_poly

from lyapswitch.core.expressions.calculus import jacobian
from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Op, dot, substitute, total, walk
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.prover import Prover
from lyapswitch.core.proof.searcher import LocalSearcher
from lyapswitch.core.taylor.tape import sign_of
from lyapswitch.falsification.confirm import balls
from lyapswitch.falsification.confirm.tangent import Tangent, times
from lyapswitch.falsification.confirm.witness_data import Claim


def confirm_ray(tangent: Tangent, claim: Claim) -> bool:
    """Exact: the field is parallel to the ray all along it, points outward near x*, and the mode may stay on it."""
    system, mode, r = tangent.system, tangent.system.modes[claim.legs[0].mode], tangent.system.y[0]
    if not claim.point or not system.rests(mode.field):
        return False
    direction, ray = claim.exact, {i: part * r for i, part in enumerate(claim.exact)}

    def sign(expr: Expr) -> int:
        return sign_of(substitute([tangent.form(expr)], {0: ONE})[0])

    def sure(atom: Atom) -> bool:
        (along,) = substitute([atom.expr], ray)
        return (atom.relation != "==" and sign(along) < 0) or (atom.relation != "<" and is_zero(along))

    move = [part - int(system.discrete) * ray[i] for i, part in enumerate(substitute(mode.field, ray))]
    speed, length = dot(move, direction), dot(direction, direction)
    parallel = all(is_zero(length * part - speed * axis) for part, axis in zip(move, direction, strict=True))
    return parallel and sign(speed) > 0 and any(all(map(sure, case)) for case in mode.where)


def confirm_repeller(tangent: Tangent, claim: Claim) -> bool:
    """By the verifier: the distance from x* grows at every other point of a small ball."""
    system, mode = tangent.system, tangent.system.modes[claim.legs[0].mode]
    if not (system.rests(mode.field) and tangent.all_round(mode.where)):
        return False
    gain = dot(mode.field, mode.field) - dot(system.y, system.y) if system.discrete else dot(mode.field, system.y)
    ball = ClosedSet(inner=ZERO, outer=system.domain.inradius * Fraction(1, 10_000))
    return not Prover(system, LocalSearcher()).failures([Obligation("growth", mode.name, -gain, ball)], 200_000)


def confirm_centre(tangent: Tangent, claim: Claim) -> bool:
    """Exact: x* cannot attract, as the mode keeps a volume, or is linear with an eigenvalue that is not stable."""
    system, name, n = tangent.system, claim.legs[0].mode, tangent.system.n
    if not tangent.rests or name not in tangent.free_modes:
        return False
    field, matrix = system.modes[name].field, tangent.fields[name]
    if field == times(matrix, system.y) and (exact := balls.rational(matrix)) is not None:
        polynomial = exact.charpoly()
        mirror = fmpq_poly(polynomial.coeffs()[::-1]) if system.discrete else polynomial(fmpq_poly([0, -1]))
        return polynomial.gcd(mirror).degree() > 0
    if any(node.op is Op.POWER for node in walk(field)):  # the field may not be Lipschitz
        return False
    slopes = jacobian(field, n)
    if system.discrete:
        volume = slopes[0] if n == 1 else slopes[0] * slopes[3] - slopes[1] * slopes[2]
        return n <= 2 and is_zero(volume * volume - 1)
    divergence = total(slopes[:: n + 1])
    positions = [y + centre for y, centre in zip(system.y, system.origin, strict=True)]
    if is_zero(divergence):
        return True
    # Populations keep the volume that is measured in the logarithms of their sizes.
    positive = all(sign_of(centre) > 0 for centre in system.origin)
    return positive and is_zero(divergence - total(f / x for f, x in zip(field, positions, strict=True)))
