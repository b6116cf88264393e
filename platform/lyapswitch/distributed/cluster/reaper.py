"""Ends a private Ray whose driver was killed. Ray's agents would otherwise outlive it by a minute.

This file also runs as a script, which sleeps until the driver's end of its standard input closes.
"""

import os
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

MARK = "LYAPSWITCH_PRIVATE_RAY"


@contextmanager
def reaper() -> Iterator[dict[str, str]]:
    """Yields environment variables. If this process dies in the block, every process that has them is ended."""
    value = uuid.uuid4().hex
    command = [sys.executable, "-P", __file__, value]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True) as child:
        try:
            yield {MARK: value, "SPT_NOENV": "1"}  # or a process that sets its title, as Ray's do, erases the mark
        finally:
            child.kill()


def _reap(value: str) -> None:
    import psutil

    for _ in range(3):  # one may have been starting another
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(MARK) == value:
                    process.kill()
        time.sleep(0.2)


if __name__ == "__main__":
    os.read(0, 1)
    _reap(sys.argv[1])
