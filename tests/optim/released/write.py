"""How the files in this folder were made. Run it with release 0.1.0 on the path; they are never written again."""

import sys
from pathlib import Path

import torch

from lyapswitch.optim import Mode, SwitchedOptimizer, collect_runs, fit_model

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))
from conftest import Task  # noqa: E402

OWN_MODES = [Mode("slow", "sgd", 0.1), Mode("heavy", "momentum"), Mode("adaptive", "adam", 0.2)]
task = Task()


def store(name, steps, lr, dtype=torch.float32, **options):
    """The checkpoint after `steps` steps and a skipped one, its log and, for classic, the weights ten steps later."""
    network = task.network().to(dtype)
    optimizer = task.train(network, SwitchedOptimizer(network.parameters(), lr, **options), steps)
    network[0].bias.grad[0] = torch.nan
    optimizer.step(loss=1.0)
    torch.save({"network": network.state_dict(), "optimizer": optimizer.state_dict()}, HERE / f"{name}.pt")
    optimizer.history().to_parquet(HERE / f"{name}.parquet")
    if optimizer.model is not None and "model" not in options and name.endswith("fitted"):
        optimizer.model.save(HERE / f"{name}.json")
    if name.startswith("classic"):
        task.train(network, optimizer, steps + 10, start=steps)
        torch.save(task.weights(network).float(), HERE / f"{name}.later.pt")
    return optimizer


def train(make_optimizer, seed):
    network = task.network(seed)
    task.train(network, make_optimizer(network.parameters()), 40)


torch.set_num_threads(1)
store("auto_calibrating", 20, 1e3)
fitted = store("auto_fitted", 120, 1e3, weight_decay=0.01).model
store("auto_given_model", 20, 1e3, model=fitted)
store("auto_one_mode", 20, 1e3, mode="hold")
store("auto_float16", 60, 0.02, torch.float16)
store("classic_calibrating", 60, 0.02, preset="classic")
store("classic_fitted", 210, 0.02, preset="classic")
store("classic_own_modes", 30, 0.05, preset="classic", modes=OWN_MODES)
fit_model(collect_runs(train, 0.05), phases=3, uncertainty="ellipsoid").save(HERE / "classic_ellipsoid.json")
