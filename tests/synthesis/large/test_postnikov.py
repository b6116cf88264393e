"""The greatest of several Lur'e-Postnikov functions: its bounds against exact arithmetic, and its limits."""

import functools
import re
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import lyapswitch as ls
from lyapswitch.checking.certificate import Certificate
from lyapswitch.checking.kinds.large import MatrixCertificate, PostnikovCertificate
from lyapswitch.checking.session import Session
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.graph import number, substitute
from lyapswitch.core.questions.large.postnikov import joint_form
from lyapswitch.core.questions.problem import EXAMPLES
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.reporting.star_shaped import measure_star
from lyapswitch.synthesis.large.bilinear import symmetric
from lyapswitch.synthesis.large.matrices import MatrixSearch
from lyapswitch.synthesis.large.postnikov import PostnikovSearch


def springs(damping=0.6, softening=1):
    """Each mode has a saddle at x = ±1 or nearer. One term has two arguments, and so no integral."""
    rows = {"a": f"-x + {softening}*x^3 - {damping}*v", "b": "-1.2*x + 1.2*x^3 - v + 0.1*x*v + 0.1*(x - v/2)^2"}
    modes, box = {name: {"dynamics": ["v", row]} for name, row in rows.items()}, {"x": [-2, 2], "v": [-0.5, 1]}
    return ls.Problem(states=["x", "v"], domain={"box": box}, modes=modes, switching="arbitrary", goal="region")


@functools.cache
def searched():
    session = Session(question := springs().question, workers=0)
    *_, start = MatrixSearch(question, session, MatrixCertificate).proofs()
    search = PostnikovSearch(start, session, np.random.default_rng(0))
    return search, next(search.proofs(PostnikovCertificate))


def shaken(x, random):
    x = x.like(x.flat() + 0.3 * random.random(len(x.flat())))
    return x._replace(matrices=symmetric(x.matrices), weights=random.normal(size=x.weights.shape))


def exactly(exprs, y):
    return [expr.rational for expr in substitute(exprs, dict(enumerate(map(number, y))))]


def greatest_value(form, point):
    entries = np.vectorize(Fraction)([form.middle, form.radius])
    return np.array(point) @ entries[0] @ point + np.abs(point) @ entries[1] @ np.abs(point)


@pytest.mark.parametrize("seed", range(3))
def test_the_forms_bound_the_functions_and_their_rates_exactly(seed):
    """For any values of the unknowns. With no multipliers, the sectors add no slack that could hide a fault."""
    (search, proof), random = searched(), np.random.default_rng(seed)
    x = shaken(search.coordinates.example, random)
    proof = replace(proof, matrices=x.matrices, weights=x.weights, couplings=x.couplings, supports=x.supports)
    proof = replace(proof, multipliers=seed * x.multipliers)
    system, (lure, _, _) = proof.system, joint_form(proof.system)
    pieces, forms = proof.pieces(system.y), [form for *_, form in proof.inequalities()]
    points = random.uniform(-1, 1, (200, 2))
    for y in points[(np.abs(points @ lure.C.middle.T) <= proof.sectors.reaches).all(axis=1)][:8]:
        y = list(map(Fraction, y))
        V, z = np.array(exactly(pieces, y)), np.array(exactly(lure.arguments(system.y), y))
        walls = exactly(proof.walls(system.y), y)
        for form, shares, wall, limit in zip(forms, proof.supports, walls, proof.limits, strict=False):
            assert -greatest_value(-form, y) <= Fraction(limit) ** 2 * (list(map(Fraction, shares)) @ (V - wall))
        linear = z * list(map(Fraction, proof.sectors.slopes))
        w = [exactly([function], z[ports])[0] - sum(linear[ports]) for function, ports in lure.channels]
        rises = iter(forms[len(walls) :])
        for mode, couplings in zip(system.modes.values(), proof.couplings, strict=True):
            rates = exactly(derivative(pieces, dict(enumerate(mode.field))), y)
            for own, rate, shares in zip(V, rates, couplings, strict=True):
                assert rate + list(map(Fraction, shares)) @ (own - V) <= greatest_value(-next(rises), [*y, *w])


def test_the_gradients_are_those_of_the_forms():
    (search, _), random = searched(), np.random.default_rng(0)
    x = shaken(search.coordinates.example, random)
    *forms, adjoint = search.bilinear.forms(x)
    duals = [symmetric(random.normal(size=form.shape)) for form in forms]
    for name, slopes in adjoint(*duals)._asdict().items():
        step = getattr(shaken(x, random), name)
        moved = search.bilinear.forms(x._replace(**{name: getattr(x, name) + 1e-7 * step}))
        change = sum(np.vdot(dual, new - old) for dual, new, old in zip(duals, moved, forms, strict=False))
        assert change / 1e-7 == pytest.approx(np.vdot(slopes, step), rel=1e-3)


def test_boxes_prove_what_the_inequalities_imply():
    search, proof = searched()
    assert proof.share > search.start.share and proof.check().verdict == "certified"
    assert not search.session.prover.failures(proof.exported(), 1_000_000)
    assert proof.contains("a", [[0.6, 0], [1, 0]]).tolist() == [True, False]
    points = np.random.default_rng(0).uniform(-2, 2, (20, 2))
    assert np.allclose(proof.function()(points), proof.value("a", points))


def test_the_proof_does_not_carry_past_a_limit():
    """With no damping the first mode has closed orbits; softened, it has a saddle in the region."""
    data = searched()[1].encode()
    for problem in (springs(damping=0), springs(softening=1 / 0.6**2)):
        assert PostnikovCertificate.decode(problem.question, data).check().verdict != "certified"


def test_an_altered_proof_fails():
    proof = searched()[1]
    sectors, integrals = proof.sectors, proof.integrals
    for change, name in [
        ({"level": 1.001 * proof.level}, "'(edge|reach)'"),
        ({"weights": 0 * proof.weights}, "'(edge|reach|decrease)'"),
        ({"sectors": sectors._replace(reaches=1.05 * sectors.reaches)}, "'(sector|integral)'"),
        ({"integrals": integrals._replace(errors=0.9 * integrals.errors)}, "'integral'"),
    ]:
        assert re.search(name, replace(proof, **change).check().reason)
    for key, value in {"couplings": (-proof.couplings).tolist(), "supports": [], "integrals": None}.items():
        with pytest.raises(InputError, match=key):
            PostnikovCertificate.decode(proof.question, proof.encode() | {key: value})


def test_five_machines(tmp_path):
    problem = ls.load(EXAMPLES / "large/five_machines.yaml")
    result = ls.certify(problem, workers=0)
    result.certificate.save(tmp_path / "certificate.json")
    certificate, system = Certificate.load(tmp_path), result.certificate.system
    assert certificate.check().verdict == "certified"
    assert certificate.contains("post", [[0.501, 0.421, 0.356, 0.312, 0.328, 0, 0, 0, 0, 0]]).all()
    y = system.domain.sample(100_000, np.random.default_rng(1))
    y = y[certificate.contains("post", y + system.centre)]
    assert len(y) > 2000 and certificate.share == pytest.approx(len(y) / 100_000, rel=0.1)
    field = Tape(system.modes["post"].field)
    run = solve_ivp(lambda _, flat: field(flat.reshape(-1, 10)).ravel(), (0, 1), y[:200].ravel(), max_step=0.005)
    values = certificate.value("post", run.y.T.reshape(-1, 10) + system.centre).reshape(-1, 200)
    assert (np.diff(values, axis=0) < 0).all()


def test_the_volume_of_a_skewed_cube_in_many_states():
    frame = np.eye(24) + np.random.default_rng(0).normal(size=(24, 24)) / 20
    found = measure_star(lambda y: np.square(y @ frame).max(axis=1), np.eye(24))
    assert found.log_volume == pytest.approx(24 * np.log(2) - np.linalg.slogdet(frame)[1], abs=0.3)
    assert np.abs(found.points @ frame).max() <= 1
