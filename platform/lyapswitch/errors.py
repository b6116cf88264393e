"""How the user hears of trouble: the error that bad input raises, and notices on standard error."""

import sys


class InputError(ValueError):
    """Something the user gave is wrong. The message names the place, the cause and, where known, the fix."""


def say(message: object) -> None:
    print(f"lyapswitch: {message}", file=sys.stderr, flush=True)
