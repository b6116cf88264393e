"""Stability proofs for switched systems, and a switched optimizer for PyTorch.

The names below load when first used, so that `lyapswitch.optim` needs no verifier and `--help` answers at once.
"""

import importlib
from typing import TYPE_CHECKING, Any

from lyapswitch.errors import InputError

if TYPE_CHECKING:
    from lyapswitch.certify.certificate import Certificate
    from lyapswitch.certify.checking import check, verify
    from lyapswitch.certify.result import Counterexample, Result, Verdict
    from lyapswitch.certify.run import certify
    from lyapswitch.certify.survey import survey
    from lyapswitch.refutation import Witness
    from lyapswitch.systems.problem import Problem, examples, load
    from lyapswitch.systems.simulation import simulate

__version__ = "0.1.0"
_HOMES = {
    "certify.certificate": ("Certificate",),
    "certify.checking": ("check", "verify"),
    "certify.result": ("Counterexample", "Result", "Verdict"),
    "certify.run": ("certify",),
    "certify.survey": ("survey",),
    "refutation": ("Witness",),
    "systems.problem": ("Problem", "examples", "load"),
    "systems.simulation": ("simulate",),
}
__all__ = [
    "Certificate",
    "Counterexample",
    "InputError",
    "Problem",
    "Result",
    "Verdict",
    "Witness",
    "certify",
    "check",
    "examples",
    "load",
    "simulate",
    "survey",
    "verify",
]

# Importing the folder `certify` binds its name here, which would hide the function. So do that first, and undo it.
importlib.import_module(f"{__name__}.certify")
del globals()["certify"]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return globals().setdefault(name, getattr(importlib.import_module(f"{__name__}.{home}"), name))
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
