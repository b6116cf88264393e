"""One writer at a time in a folder, on any file system.

Object stores have no locks, but show a file as soon as it is written. So a run writes an empty claim, and then lists
the folder: of two runs, at least one sees the other's claim, and withdraws. The holder renews its claim as it works.
A claim lapses when its process has ended or, which is all that another machine can see, when it is not renewed.
"""

import hashlib
import os
import random
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from lyapswitch.core.errors import InputError, say
from lyapswitch.results.folder import Folder

LEASE = 60.0  # seconds after which a claim that was not renewed has lapsed
RENEWALS = 12  # in that time


@contextmanager
def exclusive(folder: Folder, command: str, patience: float = 1.0) -> Iterator[Folder]:
    """Keep other runs of `command` out of the folder during the block.

    Yields the same folder, whose writes raise `OSError` if the claim lapsed and another run took over, as may happen
    while this process is suspended. A folder that was made for the claim, and stays empty, is removed.

    Raises:
        InputError: if another run is still at work there after `patience` seconds.
    """
    lineage = [Path(folder.path), *Path(folder.path).parents] if folder.is_local else []
    made, claim = [path for path in lineage if not path.exists()], _Claim(folder, command)
    done = threading.Event()
    renewer = threading.Thread(target=claim.keep, args=(done,), daemon=True)
    try:
        claim.acquire(patience)
        renewer.start()
        yield folder.guarded(claim.confirm)
    finally:
        done.set()
        if renewer.is_alive():
            renewer.join()
        with suppress(OSError):
            folder.remove(claim.name)
            for path in made:
                path.rmdir()


class _Claim:
    def __init__(self, folder: Folder, command: str) -> None:
        self.folder, self.command, self.machine = folder, command, _machine()
        self.name = f".{command}-{self.machine}-{os.getpid()}-{uuid.uuid4().hex}.lock"
        self._pattern = re.compile(rf"\.{command}-(?P<machine>\w+)-(?P<pid>\d{{1,9}})-\w+\.lock")
        self._renewed = 0.0

    def acquire(self, patience: float) -> None:
        deadline, first_seen, told = time.monotonic() + patience, dict[str, float](), False
        while rivals := self._stake():
            self.folder.remove(self.name)
            late = time.monotonic() > deadline
            for name, renewed in rivals.items():
                pid = self._local_pid(name)
                is_alive = renewed > first_seen.setdefault(name, renewed) + LEASE / RENEWALS / 2 or pid
                if late and is_alive:
                    where = f"as process {pid}" if pid else "on another machine"
                    raise InputError(
                        f"{self.folder} is in use by another `lyapswitch {self.command}`, {where}; "
                        "let it end, or choose another --out"
                    )
                if late and not told:
                    say(f"{self.folder} was in use on another machine; waiting up to {LEASE:g} s to see if it still is")
                    told = True
            time.sleep(random.SystemRandom().uniform(0.01, 0.2))  # at random, so that two runs do not keep meeting

    def _stake(self) -> dict[str, float]:
        """Write the claim, and return the others that have not lapsed, with their times by the file system's clock."""
        self._renewed = time.time()
        self.folder.touch(self.name)
        claims = {name: at for name, at in self.folder.times().items() if self._pattern.fullmatch(name)}
        if (now := claims.pop(self.name, None)) is None:
            raise OSError(f"{self.folder} does not list a file that was just written to it")
        for name, renewed in list(claims.items()):
            if now - renewed > LEASE or ((pid := self._local_pid(name)) and not _lives(pid)):
                self.folder.remove(name)
                del claims[name]
        return claims

    def _local_pid(self, name: str) -> int | None:
        match = self._pattern.fullmatch(name)
        return int(match["pid"]) if match and match["machine"] == self.machine else None

    def keep(self, done: threading.Event) -> None:
        while not done.wait(LEASE / RENEWALS):
            with suppress(OSError):  # `confirm` tries again before the next write
                self._renew()

    def confirm(self) -> None:
        if time.time() - self._renewed > LEASE / 2:  # the monotonic clock stops while a laptop sleeps
            self._renew()

    def _renew(self) -> None:
        now = time.time()
        if not self.folder.exists(self.name):
            self._renewed = 0.0
            raise OSError(f"{self.folder} was removed, or taken over by another run while this one was silent")
        self.folder.touch(self.name)
        self._renewed = now


def _machine() -> str:
    """The same for processes that can see each other's ids. Containers on one host cannot."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return hashlib.sha256(repr((socket.gethostname(), psutil.boot_time(), namespace)).encode()).hexdigest()[:12]


def _lives(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True
