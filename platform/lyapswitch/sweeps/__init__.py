"""The stability study of optimizers, on Ray Tune. Names load on first use: reading results needs no torch or Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lyapswitch.sweeps.predictors import safe_rate
    from lyapswitch.sweeps.study import run_study

__all__ = ["run_study", "safe_rate"]
_HOMES = {"run_study": "study", "safe_rate": "predictors"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
