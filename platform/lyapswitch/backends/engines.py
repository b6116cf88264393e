"""The verifiers, by name."""

import pkgutil

from lyapswitch.core.documents import Node
from lyapswitch.core.proof.coverage import Engine

ENGINES = {"native": "lyapswitch.core.proof.native:NativeEngine", "dreal": "lyapswitch.backends.dreal:DrealEngine"}


def engine_class(verifier: str) -> type[Engine]:
    """The engine of that name. Raises InputError if there is none, or it cannot run here."""
    kind: type[Engine] = pkgutil.resolve_name(ENGINES[Node(str(verifier), "verifier").choice(ENGINES)])
    kind.start()
    return kind
