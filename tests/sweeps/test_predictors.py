import copy
import math
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from lyapswitch.core.errors import InputError
from lyapswitch.results.study import EVENTS
from lyapswitch.sweeps import safe_rate
from lyapswitch.sweeps.config import Config, read_config
from lyapswitch.sweeps.data import Data
from lyapswitch.sweeps.events import labelled
from lyapswitch.sweeps.search import bracket, next_rates
from lyapswitch.sweeps.store import Job
from lyapswitch.sweeps.task import Task, load_task, squared
from lyapswitch.sweeps.work import perform

INPUTS = (np.random.default_rng(0).normal(size=(200, 12)) * np.linspace(1, 3, 12)).astype(np.float32)
TARGETS = INPUTS @ np.ones((12, 1), np.float32)
SHARPNESS = np.linalg.eigvalsh(INPUTS.T @ INPUTS / len(INPUTS))[-1]
QUADRATIC = Task(Data(INPUTS, TARGETS, INPUTS, TARGETS), partial(nn.Linear, 12, 1, bias=False), squared, 200, None)


@pytest.mark.parametrize(("method", "edge"), [("sgd", 2), ("damping", 2 * 4), ("momentum", 2 * 1.9 / 2)])
def test_on_a_quadratic_the_search_and_the_twin_both_find_the_known_threshold(method, edge):
    threshold, config, trials = edge / SHARPNESS, Config(rates=(0.01, 0.1, 1.0, 10.0)), []
    while wanted := next_rates(config, trials, 0.0):
        trials += [perform(QUADRATIC, Job(method, 0, lr, stage)).trials[0] for lr, stage in wanted]
    rows = labelled(trials, 0.0)
    for event in ["collapse"] if method == "momentum" else EVENTS:  # a stable heavy ball can spike on its way down
        below, above = bracket(rows, event)
        assert math.sqrt(below * above) == pytest.approx(threshold, rel=0.05)
    assert (rows[-1]["stopped"], rows[-1]["steps"] < 10) == ("blew_up", True)

    predicted = {row["predictor"]: row for row in perform(QUADRATIC, Job(method, 0)).predictions}
    assert predicted["twin"]["rate"] == pytest.approx(threshold, rel=0.01)
    assert predicted["twin"]["highest_rate"] < threshold
    assert threshold / 4 < predicted["safe"]["rate"] < threshold


@pytest.mark.parametrize("method", ["sgd", "momentum", "adam", "damping"])
def test_a_fixed_mode_takes_the_same_steps_on_the_grid_and_when_refined(method):
    task = load_task(read_config({"dataset": "blobs", "hidden": 8, "steps": 40}))
    grid, refined = (perform(task, Job(method, 3, 0.02, stage)).steps for stage in ("grid", "refine"))
    assert grid["loss"].to_pylist() == pytest.approx(refined["loss"].to_pylist(), rel=1e-3)
    assert [z[:3] for z in grid["z"].to_pylist()] == pytest.approx(
        np.column_stack([grid[name] for name in ("loss", "log_gradient", "cosine")]), abs=1e-4
    )


@pytest.mark.parametrize(("method", "edge"), [("sgd", 2), ("momentum", 1.9)])
def test_on_a_quadratic_the_gradients_radius_crosses_one_at_the_known_threshold(method, edge):
    rates = [share * edge / SHARPNESS for share in (0.01, 0.5, 0.97, 1.03)]
    radii = [perform(QUADRATIC, Job(method, 0, lr, "grid")).trials[0]["gradient_radius"] for lr in rates]
    assert [radius >= 1 for radius in radii] == [False, False, False, True]
    assert method != "sgd" or radii[2:] == pytest.approx([0.94, 1.06], abs=0.005)


def test_a_shock_leaves_the_run_as_it_was_until_then():
    task = load_task(read_config({"dataset": "blobs", "hidden": 8, "steps": 120}))
    calm = perform(task, Job("auto", 0, 1.0, "grid")).steps["loss"].to_pylist()
    rows = perform(task, Job("auto", 0, 1.0, "shock", (8.0,))).shocks
    assert [row["loss"] for row in rows if not row["shocked"]] == calm[70:90]
    assert rows[20]["shocked"] and rows[20]["loss"] > 5 * calm[90] and rows[20]["floor"] > 0


def test_a_dead_network_is_stopped_early():
    task = load_task(read_config({"dataset": "blobs", "hidden": 4, "steps": 1000}))
    (trial,) = perform(task, Job("adam", 0, 10.0, "refine")).trials
    assert trial["stopped"] == "died"
    assert trial["steps"] < 500


def test_safe_rate_trains_a_users_model_and_leaves_it_alone():
    torch.manual_seed(0)
    layers = [nn.Linear(12, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 2)]
    model, inputs, targets = nn.Sequential(*layers).eval(), torch.tensor(INPUTS), torch.tensor(TARGETS[:, 0] > 0).long()
    model[0].bias.requires_grad_(False)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(inputs, targets), 50, shuffle=True)
    before, random = copy.deepcopy(model.state_dict()), torch.get_rng_state()

    rate = safe_rate(model, nn.CrossEntropyLoss(), loader, "adam")

    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(random, torch.get_rng_state())
    assert not model.training
    assert all(parameter.grad is None for parameter in model.parameters())
    optimizer = torch.optim.Adam(model.train().parameters(), rate)
    for batch, labels in list(loader) * 25:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(batch), labels).backward()
        optimizer.step()
    assert (model.eval()(inputs).argmax(1) == targets).float().mean() > 0.9


@pytest.mark.parametrize(
    ("batches", "optimizer", "message"),
    [
        ([], "sgd", "pairs"),
        ((torch.ones(2, 3), torch.ones(2, 1)), "sgd", "for one batch"),
        ([(torch.full((2, 3), math.nan), torch.ones(2, 1))], "sgd", "not finite"),
        ([], "lion", "'sgd', 'momentum' or 'adam'"),
    ],
)
def test_safe_rate_says_what_is_wrong(batches, optimizer, message):
    with pytest.raises(InputError, match=message):
        safe_rate(nn.Linear(3, 1), nn.MSELoss(), batches, optimizer)
