"""The fit, the cycle and the certificate, on systems whose answers are known."""

import numpy as np
import pytest

from lyapswitch.core.errors import InputError
from lyapswitch.optim import AffineModel, certificate, fit_mode, fit_model
from lyapswitch.optim.affine import Uncertainty
from lyapswitch.optim.cycle import assign_modes, find_centres

SLOW, TURNING = np.array([[0.9, 0.1], [0.0, 0.7]]), np.array([[0.5, -0.4], [0.4, 0.5]])


def simulate(A, b, seed, steps=300):
    random = np.random.default_rng(seed)
    z = [random.normal(size=2)]
    for _ in range(steps):
        z.append(A @ z[-1] + b + random.uniform(-0.05, 0.05, 2))
    return np.array(z)


@pytest.fixture(scope="module")
def runs():
    systems = {"slow": (SLOW, [0.1, 0.0]), "turning": (TURNING, [0.0, 0.2])}
    return {name: [simulate(A, b, seed) for seed in range(3)] for name, (A, b) in systems.items()}


def assert_decreases(model):
    """Sample the inequality itself, near the centres and far from them."""
    found, random = model.certificate, np.random.default_rng(0)
    for phase, name in enumerate(model.cycle):
        z = found.centres[phase] + random.normal(size=(2000, 2)) * np.logspace(-3, 3, 2000)[:, None]
        for w in model.modes[name].uncertainty.vertices:
            after = found.value(model.modes[name].predict(z) + w, (phase + 1) % len(model.cycle))
            assert (after <= (1 - found.mu) * found.value(z, phase) + found.mu).all()


@pytest.mark.parametrize("shape", ["box", "ellipsoid"])
def test_the_fit_recovers_the_system_and_bounds_its_noise(runs, shape):
    model = fit_mode(runs["slow"], uncertainty=shape)
    np.testing.assert_allclose(model.A, SLOW, atol=0.03)
    assert model.spectral_radius == pytest.approx(0.9, abs=0.02)
    fresh = simulate(SLOW, [0.1, 0.0], 9)
    assert model.uncertainty.contains(fresh[1:] - model.predict(fresh[:-1])).mean() > 0.97
    assert not model.uncertainty.contains(np.array([0.15, 0.0]))
    assert fit_mode(runs["slow"], uncertainty=shape, max_width=1).coverage < 0.6


def test_the_vertices_enclose_the_ellipsoid(runs):
    bound = fit_mode(runs["turning"], uncertainty="ellipsoid").uncertainty
    directions = np.random.default_rng(0).normal(size=(500, 2))
    assert ((directions @ bound.vertices.T).max(axis=1) >= np.linalg.norm(directions @ bound.axes, axis=1)).all()


def test_residuals_come_from_the_held_out_run(runs):
    rough = runs["slow"][2] + np.random.default_rng(0).normal(size=(301, 2))
    model = fit_mode([*runs["slow"][:2], rough])
    np.testing.assert_array_equal(model.A, fit_mode(runs["slow"]).A)
    assert np.diag(model.uncertainty.axes).min() > 2


def test_a_diverged_run_is_used_up_to_its_end(runs):
    broken = np.vstack([runs["slow"][0], [np.nan, np.inf], [5.0, 5.0]])
    np.testing.assert_array_equal(fit_mode([broken]).A, fit_mode(runs["slow"][:1]).A)
    with pytest.raises(InputError, match="mode 'slow': too few"):
        fit_model({"slow": [broken[-3:]]})


@pytest.mark.parametrize("options", [{}, {"phases": 3}, {"diagonal": True}, {"uncertainty": "ellipsoid"}, {"mu": 0.05}])
def test_the_sdp_certifies_the_cycle(runs, options):
    model = fit_model(runs, **options)
    assert (model.certificate.method, model.certificate.verified) == ("sdp", True)
    assert len(model.cycle) == options.get("phases", 2)
    assert (model.certificate.P[:, 0, 1] == 0).all() == ("diagonal" in options)
    assert_decreases(model)


def test_the_floor_of_a_scalar_system_is_the_known_one():
    """For z⁺ = a z + w with |w| ≤ 1 and μ = 1 − a, the least invariant set is |z| ≤ 1 / (1 − a)."""
    model = AffineModel(np.array([[0.8]]), np.zeros(1), Uncertainty("box", np.eye(1), 1.0, 1.0))
    assert certificate.certify([model], np.zeros((1, 1)), np.ones(1)).floor == pytest.approx(5, rel=0.02)


@pytest.mark.parametrize("solver", ["sdp", "cholesky"])
def test_a_certificate_in_expectation_bounds_the_mean_of_v(runs, monkeypatch, solver):
    fitted = fit_model(runs, uncertainty="ellipsoid")
    models, centres = [fitted.modes[name] for name in fitted.cycle], fitted.certificate.centres
    if solver == "cholesky":
        monkeypatch.setattr(certificate, "solve_sdp", lambda *_: None)
    found, random = certificate.certify(models, centres, fitted.scale, risk=0.25), np.random.default_rng(0)
    assert (found.method, found.verified, found.risk) == (solver, True, 0.25)
    for phase, model in enumerate(models):
        root = model.uncertainty.axes / model.uncertainty.width
        residuals = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) @ root.T  # other points with the same moments
        z = centres[phase] + random.normal(size=(2000, 2)) * np.logspace(-3, 3, 2000)[:, None]
        mean = np.mean([found.value(model.predict(z) + w, 1 - phase) for w in residuals], axis=0)
        assert (mean <= (1 - found.mu) * found.value(z, phase) + 0.25 * found.mu).all()


def test_the_floor_in_expectation_of_a_scalar_system_is_the_known_one():
    """For z⁺ = a z + w, where w has variance 1, z has variance 1 / (1 − a²). The floor is 1 / √risk deviations."""
    model = AffineModel(np.array([[0.8]]), np.zeros(1), Uncertainty("ellipsoid", 3 * np.eye(1), 3.0, 1.0))
    found = certificate.certify([model], np.zeros((1, 1)), np.array([1 / 0.6]), mu=0.355, risk=0.25)
    assert found.verified and found.floor == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize("answer", [None, 1e3 * np.tile(np.eye(2), (2, 1, 1)), -np.tile(np.eye(2), (2, 1, 1))])
def test_cholesky_takes_over_from_a_failed_or_wrong_sdp(runs, monkeypatch, answer):
    best = fit_model(runs).certificate.floor
    monkeypatch.setattr(certificate, "solve_sdp", lambda *_: answer)
    model = fit_model(runs)
    assert (model.certificate.method, model.certificate.verified) == ("cholesky", True)
    assert model.certificate.floor < 1.5 * best
    assert_decreases(model)


def test_an_unstable_system_is_never_called_verified():
    model = fit_model({"up": [simulate(np.diag([1.05, 0.5]), [0, 0], seed, 60) for seed in range(3)]})
    assert not model.certificate.verified
    assert np.linalg.eigvalsh(model.certificate.P).min() > 0
    summary = model.summary().loc["up"]
    assert summary.spectral_radius > 1 and summary.floor == np.inf


def test_centres_are_the_recurring_states_in_their_order():
    cycle = np.array([[0.0, 0.0], [5.0, 1.0], [1.0, 7.0]])
    centres = find_centres([np.tile(cycle, (50, 1)) + np.random.default_rng(0).normal(0, 0.05, (150, 2))], 3)
    np.testing.assert_allclose(np.roll(centres, -centres[:, 0].argmin(), axis=0), cycle, atol=0.05)


def test_without_recurrence_centres_are_the_low_loss_and_recovery_states():
    loss = np.exp(-np.linspace(0, 4, 400))
    low, recovery = find_centres([np.column_stack([loss, np.log(loss)])], 2)
    assert low[0] < loss[350] < loss[250] < recovery[0]


def test_in_expectation_wide_residuals_do_not_choose_the_cycle():
    """Along these residuals the worst vertex is nearer after the mode that misses the centre."""
    residuals = Uncertainty("ellipsoid", np.array([[1.0, 0.0], [10.0, 0.1]]), 6.0, 1.0)
    models = [AffineModel(np.zeros((2, 2)), np.array([b, 0.1]), residuals) for b in (0.0, -1.0)]
    assert assign_modes(models, np.zeros((2, 2)), np.ones(2)) == (1, 1)
    assert assign_modes(models, np.zeros((2, 2)), np.ones(2), worst=False) == (0, 0)
