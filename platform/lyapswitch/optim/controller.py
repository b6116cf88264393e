"""The switching law that both presets share: observe, predict through the queued mode, queue the best worst case."""

from __future__ import annotations

import logging
import math
from collections import deque
from typing import Any

import numpy as np

from lyapswitch.optim.affine import Array
from lyapswitch.optim.log import UNKNOWN, Log
from lyapswitch.optim.model import SwitchedModel
from lyapswitch.optim.preset import Preset

logger = logging.getLogger(__name__)


class Controller:
    """Chooses modes one step ahead, refits when the preset asks, and logs how V behaves.

    Step k reports zₖ and runs the mode queued before, which takes zₖ to zₖ₊₁. The mode chosen on seeing zₖ runs in
    step k + 1, so it is scored by the V of zₖ₊₂. The phase advances by one at each step.
    """

    def __init__(self, preset: Preset, model: SwitchedModel | None, pinned: int | None, history_size: int) -> None:
        self.preset, self.model, self.pinned = preset, model, pinned
        self.calibrates = model is None and pinned is None
        self.log = Log(preset.mode_names, preset.coordinates, history_size)
        self.steps = 0
        self.observed = 0
        self.window: deque[list[float]] = deque(maxlen=preset.window)
        """The latest states, each followed by the mode that ran from it."""
        self.queued = self.choose(None)

    def observe(self, z: list[float], rate: float) -> None:
        """Take the state that the latest step reported, and queue the next mode."""
        state = np.array(z)
        self.log.append((self.steps, self.queued, *self._monitor(state), False, rate, *z))
        self.window.append([*z, self.queued])
        self.steps += 1
        self.observed += 1
        if self.calibrates and self.preset.fit_is_due(self.observed, self.model):
            self._refit()
        self.queued = self.choose(state)

    def skip(self) -> None:
        """Log a step that changed nothing. Its mode stays queued."""
        blank = [math.nan] * len(self.preset.coordinates)
        self.log.append((self.steps, self.queued, UNKNOWN, math.nan, UNKNOWN, UNKNOWN, False, True, 0.0, *blank))
        self.steps += 1

    def choose(self, z: Array | None) -> int:
        """The mode to follow the queued one, given the latest state if there is one."""
        if self.pinned is not None:
            return self.pinned
        if self.model is None or z is None:
            return self.preset.default_mode(z, self.observed, self.calibrates)
        ahead = self.model.modes[self.preset.mode_names[self.queued]].predict(z)
        return int(self.model.worst_cases(ahead, (self.observed + 1) % len(self.model.cycle)).argmin())

    def _monitor(self, z: Array) -> tuple[int, float, int, int, bool]:
        """The phase, V, whether the step into z broke the inequality, whether the model covered it, and its trust."""
        if self.model is None:
            return UNKNOWN, math.nan, UNKNOWN, UNKNOWN, False
        certificate, phase = self.model.certificate, self.observed % len(self.model.cycle)
        value = certificate.value(z, phase)
        if not self.window:
            return phase, value, UNKNOWN, UNKNOWN, certificate.verified
        *coordinates, ran = self.window[-1]
        before, mode = np.array(coordinates), self.model.modes[self.preset.mode_names[int(ran)]]
        bound = (1 - certificate.mu) * certificate.value(before, phase - 1) + certificate.mu
        return phase, value, value > bound, mode.uncertainty.contains(z - mode.predict(before)), certificate.verified

    def _refit(self) -> None:
        window = np.array(self.window)
        try:
            with np.errstate(over="raise", invalid="raise", divide="raise", under="ignore"):
                model = self.preset.fit(window[:, :-1], window[:, -1].astype(int))
        except Exception as error:  # whatever went wrong in a fit or a solver, training must go on
            logger.warning("The fit at step %d failed, so the switching rule stays as it was: %r", self.steps, error)
            return
        if model.certificate.verified or self.model is None:
            self.model = model

    def state_dict(self) -> dict[str, Any]:
        """All that the coming choices depend on, and the log."""
        return {
            "model": None if self.model is None else self.model.to_dict(),
            "window": [list(row) for row in self.window],
            "log": self.log.state_dict(),
            **{name: getattr(self, name) for name in _PLAIN},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The inverse of `state_dict`."""
        self.model = None if state["model"] is None else SwitchedModel.from_dict(state["model"])
        self.window = deque(state["window"], maxlen=self.preset.window)
        self.log.load_state_dict(state["log"])
        for name in _PLAIN:
            setattr(self, name, state[name])


_PLAIN = ("pinned", "calibrates", "steps", "observed", "queued")
