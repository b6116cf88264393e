"""What users bring from other libraries, turned into the core's expressions."""

import sys
from typing import Any


def is_instance(value: Any, library: str, kind: str) -> bool:
    """The library is never loaded for this: if the user has not loaded it, the value is not one of its own."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))
