"""Checkpoints of a long certification, from which the same command carries on."""

import hashlib
import json
import os
import time
from typing import Any

from lyapswitch.core.errors import InputError, say
from lyapswitch.core.versions import Migrations, migrate
from lyapswitch.distributed.memory import SearchMemory
from lyapswitch.results.folder import Folder
from lyapswitch.synthesis.saved_state import SavedState

FORMAT, VERSION = "lyapswitch checkpoint", 1
MIGRATIONS: Migrations[dict[str, Any]] = {}
EVERY = 10.0  # seconds before the first write, and between writes
THRIFT = 20  # the time between writes is at least this many times what a write takes


class Checkpoint(SavedState):
    """The learner's state and the unfinished searches of the run that `identity` describes, in one JSON file.

    The file is named after `identity`, so a run never reads or replaces another run's. The learner's
    state must hold nothing that is taken as proved. Give `searches` to the dispatcher as its `memory`.
    """

    def __init__(
        self, folder: Folder | str | os.PathLike[str], identity: dict[str, Any], every: float | None = None
    ) -> None:
        super().__init__()
        self.folder, self.every = Folder(folder), EVERY if every is None else every
        self._header = json.loads(_text({"format": FORMAT, "version": VERSION, "identity": identity}))
        self.name = f"checkpoint-{_checksum(self._header | {'version': 1})[:12]}.json"  # the same in any release
        self.searches = SearchMemory(self._changed)
        self._due = time.monotonic() + self.every
        self._unsaved = self._written = self._warned = False

    def load(self) -> dict[str, Any] | None:
        """The state last saved, if any, or that of a seed that was ahead. `searches` then holds that run's too.

        A damaged file is set aside. One from a newer release raises `InputError`.
        """
        try:
            data = self.folder.read_bytes(self.name)
        except FileNotFoundError, NotADirectoryError:
            return None
        try:
            content = json.loads(data)
            if content.pop("sha256") != _checksum(content) or content["format"] != FORMAT:
                raise ValueError
            content = migrate(content, content["version"], VERSION, MIGRATIONS, self.folder / self.name)
            if content["identity"] != self._header["identity"]:
                raise ValueError
            self.searches.load(content["searches"])
            self.leader = content.get("leader")
            self.state = (self.leader or content)["state"]
        except InputError:
            raise
        except AttributeError, KeyError, RecursionError, TypeError, ValueError:
            aside = f"{self.name}.{hashlib.sha256(data).hexdigest()[:8]}.damaged"
            self.folder.move(self.name, aside)
            say(f"{self.folder / self.name} is damaged or is another run's; it is now {aside}. Starting afresh")
            return None
        self._written = True
        say(f"carrying on from {self.folder / self.name}")
        return self.state

    def flush(self) -> None:
        """Write what is unsaved, when a run stops early. A short run still writes nothing."""
        if self._unsaved and (self._written or time.monotonic() >= self._due):
            self._write()

    def clear(self) -> None:
        """The run is complete."""
        if self._written:
            self.folder.remove(self.name)
        self._unsaved = self._written = False

    def _changed(self) -> None:
        self._unsaved = True
        if time.monotonic() >= self._due:
            self._write()

    def _write(self) -> None:
        start = time.monotonic()
        parts = {"state": self.state, "leader": self.leader, "searches": self.searches.dump()}
        content = json.loads(_text(self._header | parts))
        try:
            self.folder.write_bytes(self.name, _text(content | {"sha256": _checksum(content)}).encode())
            self._unsaved, self._written = False, True
        except OSError as error:
            if not self._warned:
                say(f"cannot write {self.folder / self.name} ({error}); the run goes on, and will try again")
            self._warned = True
        now = time.monotonic()
        self._due = now + max(self.every, THRIFT * (now - start))


def _text(content: Any) -> str:
    """Keys keep their order, which for a problem's modes is part of its meaning."""
    return json.dumps(content, default=lambda array: array.tolist())


def _checksum(content: Any) -> str:
    return hashlib.sha256(_text(content).encode()).hexdigest()
