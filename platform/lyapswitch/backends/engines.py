"""The verifiers, by name."""

import pkgutil

from lyapswitch.core.errors import InputError
from lyapswitch.core.proof.coverage import Engine

ENGINES = {  # each is imported when it is first asked for
    "native": "lyapswitch.core.proof.native:NativeEngine",
    "dreal": "lyapswitch.backends.dreal:DrealEngine",
}


def engine_class(verifier: str) -> type[Engine]:
    """The engine of that name. Raises InputError if there is none, or it cannot be loaded here."""
    if verifier not in ENGINES:
        raise InputError(f"unknown verifier '{verifier}'; expected {' or '.join(ENGINES)}")
    return pkgutil.resolve_name(ENGINES[verifier])
