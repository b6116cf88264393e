"""What release 0.1.0 saved, in `released/`, opens whole and trains on."""

import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from lyapswitch.optim import Mode, SwitchedModel, SwitchedOptimizer, fit_mode, states

RELEASED = Path(__file__).parent / "released"
OWN_MODES = [Mode("slow", "sgd", 0.1), Mode("heavy", "momentum"), Mode("adaptive", "adam", 0.2)]
CHECKPOINTS = {
    "auto_calibrating": {},
    "auto_fitted": {},
    "auto_given_model": {},
    "auto_one_mode": {},
    "auto_float16": {},
    "classic_calibrating": {"preset": "classic"},
    "classic_fitted": {"preset": "classic"},
    "classic_own_modes": {"preset": "classic", "modes": OWN_MODES},
}


def resume(task, name):
    saved = torch.load(RELEASED / f"{name}.pt", weights_only=True)
    network = task.network(1).to(saved["network"]["0.weight"].dtype)
    network.load_state_dict(saved["network"])
    optimizer = SwitchedOptimizer(network.parameters(), **CHECKPOINTS[name])
    optimizer.load_state_dict(saved["optimizer"])
    return network, optimizer, saved["optimizer"]


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_opens_whole_and_trains_on(task, name):
    network, optimizer, saved = resume(task, name)
    log = pd.read_parquet(RELEASED / f"{name}.parquet")
    pd.testing.assert_frame_equal(optimizer.history()[list(log)], log, check_categorical=False)
    assert (optimizer.model is None) == (saved["switched"]["controller"]["model"] is None)
    assert optimizer.param_groups[0]["lr"] == saved["param_groups"][0]["lr"]
    for index, parameter in enumerate(network.parameters()):
        for key in ("step", "exp_avg", "exp_avg_sq"):
            assert torch.equal(optimizer.state[parameter][key], saved["state"][index][key])

    steps, before = len(log) - 1, task.accuracy(network)
    task.train(network, optimizer, steps + 200, start=steps)
    assert len(optimizer.history()) == len(log) + 200
    assert task.accuracy(network) > max(0.9, before - 0.01)
    again = SwitchedOptimizer(copy.deepcopy(network).parameters(), **CHECKPOINTS[name])
    again.load_state_dict(optimizer.state_dict())
    assert again.history().equals(optimizer.history())


@pytest.mark.parametrize("name", [name for name in CHECKPOINTS if name.startswith("classic")])
def test_the_classic_preset_takes_the_steps_that_it_would_have_taken(task, name):
    network, optimizer, _ = resume(task, name)
    steps = len(optimizer.history()) - 1
    task.train(network, optimizer, steps + 10, start=steps)
    torch.testing.assert_close(task.weights(network).float(), torch.load(RELEASED / f"{name}.later.pt"))


@pytest.mark.parametrize("name", ["auto_fitted", "classic_fitted", "classic_ellipsoid"])
def test_a_model_file_opens_whole_and_controls(task, name):
    model, written = SwitchedModel.load(RELEASED / f"{name}.json"), json.loads((RELEASED / f"{name}.json").read_text())
    assert list(model.cycle) == written["cycle"] and model.certificate.floor == written["certificate"]["floor"]
    np.testing.assert_array_equal(model.certificate.P, written["certificate"]["P"])
    for mode, fitted in written["modes"].items():
        np.testing.assert_array_equal(model.modes[mode].A, fitted["A"])
        np.testing.assert_array_equal(model.modes[mode].uncertainty.axes, fitted["uncertainty"]["axes"])
    network = task.network()
    optimizer = SwitchedOptimizer(network.parameters(), 0.05, preset=name.split("_")[0], model=model)
    assert task.train(network, optimizer, 200).history().lyapunov.notna().all()
    assert optimizer.model is model and task.accuracy(network) > 0.85


def test_a_stored_log_can_be_fitted():
    z = states(pd.read_parquet(RELEASED / "classic_fitted.parquet"))
    assert z.shape == (211, 5) and fit_mode([z]).A.shape == (5, 5)
