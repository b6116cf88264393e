"""Proofs of stability and safety for switched systems, controller design, and a switched optimizer for PyTorch.

The names below load when first used, so that `lyapswitch.optim` needs no verifier and `--help` answers at once.
"""

import importlib
from typing import Any

from lyapswitch.core.importing import IMPORTERS
from lyapswitch.errors import InputError

__version__ = "0.1.0"
_HOMES = {
    "checking.candidates": ("verify",),
    "checking.certificate": ("Certificate", "check"),
    "core.questions.checker": ("Counterexample", "Verdict"),
    "core.questions.problem": ("Problem", "examples", "load"),
    "falsification.witness": ("Witness",),
    "reporting.result": ("Result",),
    "simulation.simulate": ("simulate",),
    "surveys.survey": ("survey",),
    "synthesis.rates.run": ("growth_rate",),
    "synthesis.run": ("certify",),
}
__all__ = ["InputError", *(name for names in _HOMES.values() for name in names)]


def _embed(document: Any, folder: Any) -> Any:
    from lyapswitch.importers.embedding import embed

    return embed(document, folder)


IMPORTERS.append(_embed)


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return globals().setdefault(name, getattr(importlib.import_module(f"{__name__}.{home}"), name))
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
