"""Collecting the runs that the classic preset's models are fitted to."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torch.optim.optimizer import ParamsT

from lyapswitch.core.errors import InputError
from lyapswitch.optim.affine import Array
from lyapswitch.optim.classic import CLASSIC_MODES, Mode
from lyapswitch.optim.log import states
from lyapswitch.optim.optimizer import SwitchedOptimizer

Train = Callable[[Callable[[ParamsT], SwitchedOptimizer], int], object]


def collect_runs(
    train: Train, lr: float, *, seeds: Iterable[int] = (0, 1, 2), modes: Sequence[Mode] = CLASSIC_MODES, **options: Any
) -> dict[str, list[Array]]:
    """Run each classic mode alone, once for each seed, and return the states for `fit_model`.

    Args:
        train: `train(make_optimizer, seed)` builds a fresh network, calls `make_optimizer(network.parameters())`
            once, and trains for as many steps as a run should have, giving `step` the loss.
        lr: the base rate η. The fitted models hold for this rate only.
        seeds: one for each run. The fit holds out the last third.
        modes: the modes to run.
        options: further arguments of `SwitchedOptimizer`.
    """
    seeds = list(seeds)

    def run(mode: Mode, seed: int) -> Array:
        made = []

        def make_optimizer(params: ParamsT) -> SwitchedOptimizer:
            made.append(SwitchedOptimizer(params, lr, preset="classic", modes=modes, mode=mode.name, **options))
            return made[-1]

        train(make_optimizer, seed)
        if len(made) != 1:
            raise InputError(f"train must call make_optimizer once, but called it {len(made)} times")
        return states(made[0].history())

    return {mode.name: [run(mode, seed) for seed in seeds] for mode in modes}
