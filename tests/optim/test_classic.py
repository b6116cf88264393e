import numpy as np
import pytest
import torch

from lyapswitch.core.errors import InputError
from lyapswitch.optim import Mode, SwitchedModel, SwitchedOptimizer, collect_runs, fit_model, states


@pytest.fixture(scope="module")
def model(task):
    def train(make_optimizer, seed):
        network = task.network(seed)
        task.train(network, make_optimizer(network.parameters()), 40)

    return fit_model(collect_runs(train, 0.05))


@pytest.mark.parametrize(
    ("mode", "reference"),
    [
        ("sgd", lambda p: torch.optim.SGD(p, 0.01)),
        ("momentum", lambda p: torch.optim.SGD(p, 0.02, momentum=0.9)),
        ("adam", lambda p: torch.optim.Adam(p, 0.01)),
        ("damping", lambda p: torch.optim.SGD(p, 0.0025)),
    ],
)
def test_each_mode_alone_is_its_torch_optimizer(task, mode, reference):
    ours, theirs = task.network().double(), task.network().double()
    task.train(ours, SwitchedOptimizer(ours.parameters(), 0.01, preset="classic", mode=mode), 30)
    task.train(theirs, reference(theirs.parameters()), 30)
    torch.testing.assert_close(task.weights(ours), task.weights(theirs))


def test_the_state_is_as_specified(task):
    network = task.network().double()
    optimizer = SwitchedOptimizer(network.parameters(), 0.1, preset="classic", mode="sgd")
    weights, gradients, losses = [], [], []
    for step in range(2):
        weights.append(task.weights(network))
        losses.append(task.step(network, optimizer, step).item())
        gradients.append(torch.cat([parameter.grad.flatten() for parameter in network.parameters()]))
    expected = [
        losses[1],
        gradients[1].norm().log(),
        torch.cosine_similarity(*gradients, dim=0),
        (weights[1] - weights[0]).norm() / weights[1].norm(),
    ]
    z = states(optimizer.history())
    np.testing.assert_allclose(z[1, :4], expected, rtol=1e-5)
    assert z[0, 4] != z[1, 4]


def test_control_is_delayed_one_step_and_takes_the_best_worst_vertex(task, model):
    network = task.network(7)
    optimizer = SwitchedOptimizer(network.parameters(), 0.05, preset="classic", model=model)
    history = task.train(network, optimizer, 60).history()
    z, certificate = states(history), model.certificate
    assert optimizer.model is model
    for k in range(59):
        ahead = model.modes[history["mode"][k]].predict(z[k])
        worst = {
            name: max(certificate.value(mode.predict(ahead) + w, k % 2) for w in mode.uncertainty.vertices)
            for name, mode in model.modes.items()
        }
        assert worst[history["mode"][k + 1]] == pytest.approx(min(worst.values()), rel=1e-4)
        assert history.lyapunov[k] == pytest.approx(certificate.value(z[k], k % 2), rel=1e-3)
        assert history.violation[k + 1] == (
            history.lyapunov[k + 1] > (1 - certificate.mu) * history.lyapunov[k] + certificate.mu
        )
        assert history.covered[k + 1] == model.modes[history["mode"][k]].uncertainty.contains(z[k + 1] - ahead)


def test_a_jump_in_the_loss_is_logged_as_a_violation(task, model):
    network = task.network()
    optimizer = task.train(network, SwitchedOptimizer(network.parameters(), 0.05, preset="classic", model=model), 5)
    optimizer.step(loss=1e6)
    last = optimizer.history().iloc[-1]
    assert last.violation and not last.covered


def test_a_saved_model_controls_alike(task, model, tmp_path):
    model.save(tmp_path / "model.json")
    histories = []
    for each in (model, SwitchedModel.load(tmp_path / "model.json")):
        network = task.network()
        optimizer = SwitchedOptimizer(network.parameters(), 0.05, preset="classic", model=each)
        histories.append(task.train(network, optimizer, 20).history())
    assert histories[0].equals(histories[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:100], "cannot be read"),
        (lambda text: text.replace('"format_version": ', '"format_version": 9'), "upgrade lyapswitch"),
        (lambda text: text.replace('"centres"', '"middles"'), "damaged"),
        (lambda text: "[]", "format version"),
    ],
)
def test_a_bad_model_file_is_refused(model, tmp_path, change, message):
    path = tmp_path / "model.json"
    model.save(path)
    path.write_text(change(path.read_text()))
    with pytest.raises(InputError, match=message):
        SwitchedModel.load(path)


def test_own_modes_calibrate_during_training(task, model):
    modes = [Mode("slow", "sgd", 0.1), Mode("heavy", "momentum"), Mode("adaptive", "adam", 0.2)]
    network = task.network()
    optimizer = task.train(network, SwitchedOptimizer(network.parameters(), 0.05, preset="classic", modes=modes), 160)
    history = optimizer.history()
    assert list(history["mode"][:150:25]) == ["slow", "heavy", "adaptive"] * 2
    assert history.lyapunov[150:].notna().all()
    assert task.accuracy(network) > 0.9
    with pytest.raises(InputError, match="the model has modes"):
        SwitchedOptimizer(network.parameters(), preset="classic", modes=modes, model=model)


def test_a_missing_loss_is_explained_before_anything_moves(task):
    network = task.network()
    optimizer = SwitchedOptimizer(network.parameters(), preset="classic")
    task.loss(network, 0).backward()
    with pytest.raises(InputError, match=r"step\(loss=loss\)"):
        optimizer.step()
    assert torch.equal(task.weights(network), task.weights(task.network()))
