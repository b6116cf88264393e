"""A certificate's function and controller, in the user's coordinates and ready to export."""

from collections.abc import Callable, Hashable

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import substitute
from lyapswitch.core.model.system import System
from lyapswitch.exporters.functions import Controller, LyapunovFunction
from lyapswitch.reporting.region import Region


def function_of(region: Region, mode: str | None) -> LyapunovFunction:
    mode = _chosen(region.system, mode, region._value)
    system, value = region.system, region._value(mode)
    if part := system.projection:
        deviations = [form - centre for form, centre in zip(part.forms, system.origin, strict=True)]
        system, (value,) = part.whole, substitute([value], dict(enumerate(deviations)))
    return LyapunovFunction(system, value, mode, region.level)


def controller_of(region: Region, mode: str | None) -> Controller:
    system = region.question.statement.system
    return Controller(system, _chosen(system, mode, lambda name: tuple(system.laws.get(name, {}).values())))


def _chosen(system: System, mode: str | None, part: Callable[[str], Hashable]) -> str:
    """The mode that is named or, if all have the same `part`, the first."""
    if mode is not None:
        return system.mode(mode).name
    if len(set(map(part, system.modes))) > 1:
        raise InputError(f"the modes differ, so name one of them: {list(system.modes)[:30]}")
    return next(iter(system.modes))
