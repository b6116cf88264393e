"""The error that bad input raises."""


class InputError(ValueError):
    """Something the user gave is wrong. The message names the place, the cause and, where known, the fix."""
