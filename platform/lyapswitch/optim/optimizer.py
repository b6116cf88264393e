"""The `torch.optim.Optimizer` that puts a preset and the controller together."""

from __future__ import annotations  # `inspect.signature` would otherwise need the libraries that load late

import copy
import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import torch
import torch.distributed as dist
from torch import Tensor
from torch.optim.optimizer import ParamsT

from lyapswitch.core.errors import InputError
from lyapswitch.optim import saving
from lyapswitch.optim.auto import Auto
from lyapswitch.optim.classic import CLASSIC_MODES, Classic, Mode
from lyapswitch.optim.controller import Controller
from lyapswitch.optim.migrations import STATE, Saved
from lyapswitch.optim.model import SwitchedModel
from lyapswitch.optim.preconditioned import Preconditioned
from lyapswitch.optim.preset import Preset
from lyapswitch.optim.tensors import Parcel, make_slot, restore

if TYPE_CHECKING:
    import pandas as pd

PRESETS: dict[str, Callable[[], Preset]] = {"auto": Auto, "preconditioned": Preconditioned, "classic": Classic}


class SwitchedOptimizer(torch.optim.Optimizer):
    """An optimizer that picks each step's mode by what a fitted Lyapunov function predicts.

    With the default preset `lr` is a ceiling: a low rate trains as AdamW does, and under a high one the optimizer
    finds its own rate and averages its iterates. It needs no schedule, and no call before evaluation. The models are
    fitted, so V is a monitor and never a guarantee about the network.

    Args:
        params: parameters, or parameter groups.
        lr: the ceiling: no weight's step is larger than AdamW's at this rate. For "classic", the base rate η.
        betas, eps: as in Adam.
        weight_decay: decoupled, as in AdamW, and applied at the rate that the step really uses.
        maximize: climb the objective, as in Adam.
        preset: "auto" switches the gain on an averaged step, and needs no loss. "preconditioned" also has modes that
            step in the eigenbasis of each matrix's gradients, which takes fewer and dearer steps. "classic" switches
            between SGD, momentum, Adam and damping, and `step` needs the loss. A fresh `Preset` object also serves.
        modes: classic only: three to five modes in place of `CLASSIC_MODES`.
        mode: the name of one mode to run alone, with no switching and no fitting.
        model: a model from `fit_model` or `SwitchedModel.load`, which is then never refitted. Without one, the
            optimizer calibrates during training: for 50 steps, or with "classic" for 50 steps a mode.
        history_size: how many of the latest steps `history` keeps.
        average_loss: classic only: once `torch.distributed` is initialised, average the loss over all ranks so that
            they choose alike. Turn it off if the ranks do not step together.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
        preset: Literal["auto", "preconditioned", "classic"] | Preset = "auto",
        modes: Sequence[Mode] | None = None,
        mode: str | None = None,
        model: SwitchedModel | None = None,
        history_size: int = 10_000,
        average_loss: bool = True,
    ) -> None:
        chosen = _make_preset(preset, modes)
        if mode is not None and mode not in chosen.mode_names:
            raise InputError(f"mode must be one of {list(chosen.mode_names)}, not {mode!r}")
        if not isinstance(history_size, int) or history_size < 1:
            raise InputError(f"history_size must be a positive integer, not {history_size!r}")
        if model is not None:
            _check_model(model, chosen)
        pinned = None if mode is None else chosen.mode_names.index(mode)
        self._controller = Controller(chosen, model, pinned, history_size)
        self._average_loss = average_loss
        self._pending: Parcel | None = None
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "maximize": maximize}
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add parameters, at any point in training, with their own values of the options from `lr` to `maximize`."""
        if isinstance(param_group, dict):
            _check_options(self.defaults | param_group)
        super().add_param_group(param_group)

    @torch.compiler.disable  # the controller is NumPy and a solver, and the passes over the weights are fused already
    def step(self, closure: Callable[[], Any] | None = None, *, loss: Tensor | float | None = None) -> Any:
        """Take one step, and return the loss if there is one. A non-finite gradient makes the step do nothing.

        Args:
            closure: computes the gradients and returns the loss.
            loss: the loss that the gradients came from. Only the classic preset reads it.
        """
        if closure is not None:
            with torch.enable_grad():
                returned = closure()
            loss = loss if returned is None else returned
        self._settle()
        preset = self._controller.preset
        with torch.no_grad():
            members = ((parameter, group) for group in self.param_groups for parameter in group["params"])
            slots = [
                make_slot(position, parameter, gradient, self.state[parameter], group)
                for position, (parameter, group) in enumerate(members)
                if (gradient := parameter.grad) is not None and parameter.numel()
            ]
            if preset.needs_loss and loss is None and not any(slot.group["lr"] for slot in slots):
                preset.prepare(slots)  # `torch.distributed.checkpoint` steps like this to make the state exist
            elif slots:
                shared = self._shared_loss(loss, slots[0].weights.device) if preset.needs_loss else None
                self._pending = Parcel(preset.apply(slots, self._controller.queued, shared))
        return loss

    def _shared_loss(self, loss: Tensor | float | None, device: torch.device) -> Tensor:
        if loss is None:
            raise InputError("the classic preset needs the loss: call step(loss=loss) or step(closure)")
        value = loss.detach() if isinstance(loss, Tensor) else torch.tensor(float(loss), dtype=torch.float64)
        if value.numel() != 1:
            raise InputError(f"loss must be a single number, not a tensor of shape {tuple(value.shape)}")
        if self._average_loss and dist.is_available() and dist.is_initialized():
            value = value.float().to(device) / dist.get_world_size()
            dist.all_reduce(value)
        return value.reshape(())

    def _settle(self) -> None:
        """Give the controller the last step's report. Doing so only when needed lets a GPU run ahead."""
        if any(saving.KEY in state for state in self.state.values()):
            self._adopt()
        if self._pending is None:
            return
        report, self._pending = self._pending.open(), None
        observation = self._controller.preset.read(report, self._controller.queued)
        if observation is None or not math.isfinite(sum(observation[0])):
            self._controller.skip()
        else:
            self._controller.observe(*observation)

    def _adopt(self) -> None:
        """Resume from states that were written straight into `self.state`, as `ZeroRedundancyOptimizer` loads them."""
        entries = [state[saving.KEY] for state in self.state.values() if saving.KEY in state]
        self._controller, self._pending = self._resumed(entries[0]), None
        for parameter, state in self.state.items():
            state.pop(saving.KEY, None)
            state.update(restore(parameter, state))

    @property
    def model(self) -> SwitchedModel | None:
        """The model in use, or None until calibration has produced one."""
        self._settle()
        return self._controller.model

    @property
    def queued_mode(self) -> str:
        """The mode that the next step will run."""
        self._settle()
        return self._controller.preset.mode_names[self._controller.queued]

    def history(self) -> pd.DataFrame:
        """The latest `history_size` steps, a row each.

        Columns:
            step: counted from 0.
            mode: the mode that ran, which takes this row's z to the next row's.
            phase, lyapunov: the cycle's phase i, and Vᵢ(z).
            violation: whether V exceeds (1 − μ) times the previous state's V, plus μ. Under a certificate in
                expectation, only if it also exceeds 1.
            covered: whether z lies within the fitted uncertainty of its prediction. Its mean is the coverage.
            certified: whether the model's certificate passed the eigenvalue check.
            skipped: whether a non-finite value kept the step out of the controller. Its z is then NaN.
            rate: the learning rate used: a mean over the tensors, or for "classic" the first group's.
            z_*: the state's coordinates.

        `phase`, `lyapunov`, `violation` and `covered` are missing (NA) while there is no model.
        """
        self._settle()
        return self._controller.history()

    def state_dict(self) -> Saved:
        """Torch's usual state, with the controller's under "switched". It loads with `weights_only=True`."""

        def attach(_: torch.optim.Optimizer, state_dict: Saved) -> Saved:
            preset = self._controller.preset
            contents = {"preset": preset.name, "memory": preset.state_dict()}
            return saving.attach(state_dict, contents | {"controller": self._controller.state_dict()})

        self._settle()
        with self.register_state_dict_post_hook(attach, prepend=True):  # the user's hooks see the whole state
            return super().state_dict()

    def load_state_dict(self, state_dict: Saved) -> None:
        """Resume exactly where `state_dict` was taken, by this release or an earlier one.

        Raises:
            InputError: if the state has another preset, other modes or other parameters, or is damaged. The
                optimizer is then as it was.
        """
        controller, states = self._controller, {}

        def check(_: torch.optim.Optimizer, hooked: Saved) -> Saved:
            nonlocal controller
            plain, entry = saving.detach(hooked)
            controller = self._resumed(entry)
            states.update({p: restore(p, state) for p, state in saving.saved_states(self.param_groups, plain)})
            return plain | {"state": {}}

        def install(_: torch.optim.Optimizer) -> None:
            self._controller = controller
            self.state.update(states)

        self._settle()
        # Both run between the user's pre-hooks and post-hooks.
        with self.register_load_state_dict_pre_hook(check), self.register_load_state_dict_post_hook(install, True):
            super().load_state_dict(state_dict)

    def _resumed(self, entry: Any) -> Controller:
        contents, controller = saving.read(entry), copy.deepcopy(self._controller)
        if contents.get("preset") != controller.preset.name:
            name = contents.get("preset")
            raise InputError(f"the state was saved with preset={name!r}; build the optimizer with that")
        try:
            controller.preset.load_state_dict(contents["memory"])
            controller.load_state_dict(contents["controller"])
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{STATE.name} is damaged: {error!r}") from None
        return controller

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for options in (self.defaults, *self.param_groups):
            options.setdefault("maximize", False)  # release 0.1.0 saved none

    def __getstate__(self) -> dict[str, Any]:
        self._settle()
        own = {"_controller": self._controller, "_average_loss": self._average_loss, "_pending": None}
        return super().__getstate__() | own


def _make_preset(name: str | Preset, modes: Sequence[Mode] | None) -> Preset:
    if name == "classic":
        return Classic(CLASSIC_MODES if modes is None else modes)
    if not isinstance(name, Preset) and name not in list(PRESETS):
        raise InputError(f"preset must be one of {list(PRESETS)}, not {name!r}")
    if modes is not None:
        raise InputError("this preset has fixed modes; pass preset='classic' to give your own")
    return name if isinstance(name, Preset) else PRESETS[name]()


def _check_model(model: SwitchedModel, preset: Preset) -> None:
    if not isinstance(model, SwitchedModel):
        raise InputError(f"model must come from fit_model or SwitchedModel.load, not be a {type(model).__name__}")
    if tuple(model.modes) != preset.mode_names or len(model.scale) != len(preset.coordinates):
        raise InputError(
            f"the model has modes {list(model.modes)} and {len(model.scale)} coordinates, but the {preset.name} "
            f"preset has {list(preset.mode_names)} and {len(preset.coordinates)}"
        )


def _check_options(options: dict[str, Any]) -> None:
    for name in ("lr", "eps", "weight_decay"):
        if not _within(options[name], math.inf):
            raise InputError(f"{name} must be a finite number that is not negative, not {options[name]!r}")
    if options["eps"] == 0:
        raise InputError("eps must be positive, or a gradient of zero would give a step of 0/0")
    if options["maximize"] not in (True, False):
        raise InputError(f"maximize must be True or False, not {options['maximize']!r}")
    betas = options["betas"]
    if not isinstance(betas, Sequence) or len(betas) != 2 or not all(_within(beta, 1) for beta in betas):
        raise InputError(f"betas must be two numbers in [0, 1), not {betas!r}")


def _within(value: Any, limit: float) -> bool:
    return (isinstance(value, Real) or (isinstance(value, Tensor) and value.numel() == 1)) and 0 <= float(value) < limit
