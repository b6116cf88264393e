"""The presets, and each with one part taken out."""

import random

from lyapswitch.optim import averaged
from lyapswitch.optim.auto import Auto
from lyapswitch.optim.preconditioned import Preconditioned


class Thermostat(Auto):
    """The same state and modes, chosen by thresholds: the rule that the preset uses until its first fit."""

    def fit_is_due(self, observed: int, age: int, missed: float) -> bool:
        return False


class RandomModes(Thermostat):
    """Grow, hold or ease at random. Damping is left out, since at random it would only shorten every step."""

    def default_mode(self, z: list[float] | None, observed: int, calibrating: bool) -> int:
        return random.randrange(3)


class NoModes(Thermostat):
    """The gain stays at 1."""

    def _gain(self, mode: int) -> float:
        return 1.0


class NoDeflation(Auto):
    def _rule(self, mode: int) -> averaged.Reshape:
        return lambda *_: None


class AlwaysEigenbasis(Preconditioned):
    """The Lyapunov function chooses the gain alone."""

    def _rule(self, mode: int) -> averaged.Reshape:
        return super()._rule(self.mode_names.index("hold"))


VARIANTS = {
    "auto": Auto,
    "thermostat": Thermostat,
    "random modes": RandomModes,
    "no modes": NoModes,
    "no deflation": NoDeflation,
    "preconditioned": Preconditioned,
    "always eigenbasis": AlwaysEigenbasis,
}
