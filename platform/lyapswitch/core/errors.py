"""How the user hears of trouble: the error that bad input raises, and notices on standard error."""

import sys


class InputError(ValueError):
    """Something the user gave is wrong. The message names the place, the cause and, where known, the fix."""


def say(message: object) -> None:
    """A message may quote someone else's file, so what cannot be seen, or would steer a terminal, is escaped."""
    text = "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in str(message))
    print(f"lyapswitch: {text}", file=sys.stderr, flush=True)
