"""The switching law that the presets share: observe, predict through the queued mode, queue the mode of least V."""

import logging
from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np

from lyapswitch.optim.log import UNKNOWN, Log, as_text, from_text
from lyapswitch.optim.model import SwitchedModel
from lyapswitch.optim.preset import REVIEW_EVERY, Preset

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

TIE, RETRY_EVERY = 1e-9, 31
"""Of modes whose V ties, the first runs. The last runs once in so many steps, so that a later fit can compare them."""


class Controller:
    """Chooses modes one step ahead, refits when the preset asks, and logs how V behaves.

    Step k reports zₖ and runs the mode queued before, which takes zₖ to zₖ₊₁. The mode chosen on seeing zₖ runs in
    step k + 1, so it is scored by the V of zₖ₊₂. The phase advances by one at each step.
    """

    def __init__(self, preset: Preset, model: SwitchedModel | None, pinned: int | None, history_size: int) -> None:
        self.preset, self.model, self.pinned = preset, model, pinned
        self.calibrates = model is None and pinned is None
        self._log = Log(preset.mode_names, preset.coordinates, history_size)
        self.steps = 0
        self.observed = 0
        """The steps that were not skipped."""
        self.fitted_at = 0
        self.misses = 0
        """The steps since the last review that fell outside the uncertainty."""
        self.window: deque[list[float]] = deque(maxlen=preset.window)
        """The latest states, each followed by the mode that ran from it."""
        self._unlogged: list[float] = []
        """The rates of the window's last steps, which are logged in a batch because that is far cheaper."""
        self.queued = self._choose(None)

    def observe(self, z: list[float], rate: float) -> None:
        """Take the state that the latest step reported, and queue the next mode."""
        self.window.append([*z, self.queued])
        self._unlogged.append(rate)
        self.steps += 1
        self.observed += 1
        if self.observed % REVIEW_EVERY == 0:
            self._flush()
            missed, self.misses = self.misses / REVIEW_EVERY, 0
            if self.calibrates and self.preset.fit_is_due(self.observed, self.observed - self.fitted_at, missed):
                self._refit()
        self.queued = self._choose(z)

    def skip(self) -> None:
        """Log a step that changed nothing. Its mode stays queued."""
        self._flush()
        self._log.append(
            np.full((1, len(self.preset.coordinates)), np.nan), step=self.steps, mode=self.queued, skipped=True
        )
        self.steps += 1

    def history(self) -> pd.DataFrame:
        """The log."""
        self._flush()
        return self._log.frame()

    def _choose(self, z: list[float] | None) -> int:
        if self.pinned is not None:
            return self.pinned
        if self.model is None or z is None:
            return self.preset.default_mode(z, self.observed, self.calibrates)
        scores = self.model.scores(z, self.queued, (self.observed + 1) % len(self.model.cycle))
        for mode in self.preset.beaten(self.model):
            scores[mode] = np.inf
        limit = min(scores) + TIE
        best = [mode for mode, score in enumerate(scores) if not score > limit]
        return best[0 if self.observed % RETRY_EVERY else -1]

    def _flush(self) -> None:
        if not (count := len(self._unlogged)):
            return
        rows = np.array(list(self.window)[-count - 1 :])
        z, modes = rows[:, :-1], rows[:, -1].astype(int)
        columns: dict[str, Any] = {"mode": modes, "rate": np.array(self._unlogged)}
        if self.model is not None:
            phases = np.arange(self.observed - len(z), self.observed) % len(self.model.cycle)
            values, violated, covered = self.model.monitor(z, modes, phases)
            self.misses += int((~covered).sum())
            columns |= {
                "phase": phases,
                "lyapunov": values,
                "violation": np.append(UNKNOWN, violated),
                "covered": np.append(UNKNOWN, covered),
                "certified": np.full(len(z), self.model.certificate.verified),
            }
        latest = {name: column[-count:] for name, column in columns.items()}
        self._log.append(z[-count:], step=np.arange(self.steps - count, self.steps), **latest)
        self._unlogged = []

    def _refit(self) -> None:
        self.fitted_at = self.observed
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
        self._flush()
        return {
            "model": None if self.model is None else self.model.to_dict(),
            "window": as_text(np.array(self.window, "<f8")),
            "log": self._log.state_dict(),
            **{name: getattr(self, name) for name in _PLAIN},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The inverse of `state_dict`."""
        self.model = None if state["model"] is None else SwitchedModel.from_dict(state["model"])
        window = from_text(state["window"], np.dtype("<f8")).reshape(-1, len(self.preset.coordinates) + 1)
        self.window = deque(window.tolist(), maxlen=self.preset.window)
        self._log.load_state_dict(state["log"])
        self._unlogged = []
        for name in _PLAIN:
            setattr(self, name, state[name])


_PLAIN = ("pinned", "calibrates", "steps", "observed", "fitted_at", "misses", "queued")
