"""The verifiers, by name."""

from lyapswitch.core.errors import InputError
from lyapswitch.core.proof.coverage import Engine
from lyapswitch.core.proof.native import NativeEngine


def engine_class(verifier: str) -> type[Engine]:
    """The engine of that name. Raises InputError if there is none, or it cannot run here."""
    if verifier == "native":
        return NativeEngine
    if verifier == "dreal":
        from lyapswitch.backends import dreal

        return dreal.started()
    raise InputError(f"unknown verifier '{verifier}'; expected native or dreal")
