"""The errors that a program may want to catch."""

from lyapswitch.core.errors import InputError

__all__ = ["InputError"]
