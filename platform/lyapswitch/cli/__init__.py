"""The `lyapswitch` command. Each subcommand is a module with `add_arguments(parser)` and `run(args) -> status`.

Those modules import the heavy libraries inside `run`, so that `--help` answers at once.
"""

import argparse
import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence

from lyapswitch import __version__
from lyapswitch.core.errors import InputError, say

COMMANDS = ("certify", "rate", "check", "export", "survey", "sweep", "report")
BAD_INPUT = 2
FAILED = 3
INTERRUPTED = 130


def show(text: str, end: str = "\n") -> None:
    """Print a command's answer. A reader that has left, as `head` does, changes no exit status."""
    try:
        print(text, end=end, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # torch's optimizers load it, and it reports whatever is not collected as a leak
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="lyapswitch", description="Prove switched systems stable or safe.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    arguments = sys.argv[1:] if arguments is None else arguments
    for name in [name for name in COMMANDS if name in arguments[:1]] or COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(arguments)
    # Collections during the imports and at exit find next to nothing, and took a quarter of a small command's time.
    gc.set_threshold(50_000, 20, 20)
    atexit.register(_skip_last_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows, for one, has no Greek letters
    try:
        return args.run(args)
    except (InputError, OSError) as error:
        say(error)
        return BAD_INPUT
    except KeyboardInterrupt:
        say("interrupted")
        return INTERRUPTED
    except Exception:  # Python's own status for this is 1, which here means "refuted"
        sys.excepthook(*sys.exc_info())
        return FAILED
