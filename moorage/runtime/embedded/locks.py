"""Which commands are using a state folder, and as what.

Each holds a lock on a file of its own. The system drops the lock however the process ends, so a
file that can be locked belongs to nobody.
"""

import os
import time
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout


class Presence:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / "present"
        self._folder.mkdir(exist_ok=True)
        self._held: dict[Path, BaseFileLock] = {}
        self.turn = FileLock(folder / "turn.lock")
        """Held for every read or change, as a read briefly takes the locks that it tests."""

    def enter(self, role: str) -> None:
        with self.turn:
            file = self._folder / f"{role}@{time.time_ns()}-{os.getpid()}"
            self._held[file] = FileLock(file)
            self._held[file].acquire()

    def leave(self) -> None:
        with self.turn:
            while self._held:
                file, lock = self._held.popitem()
                lock.release()
                file.unlink(missing_ok=True)

    def others(self, role: str = "*") -> bool:
        """Whether any other command has the role."""
        return any(file not in self._held for file in self._holders(role))

    def is_latest(self, role: str) -> bool:
        """Whether this command was the last to take the role."""
        return max(self._holders(role), default=None) in self._held

    def processes(self) -> set[int]:
        """The ids of the other commands."""
        files = (file for file in self._holders("*") if file not in self._held)
        return {int(file.name.rpartition("-")[2]) for file in files}

    def _holders(self, role: str) -> list[Path]:
        with self.turn:
            files = list(self._folder.glob(f"{role}@*"))
            return [file for file in files if file in self._held or _is_held(file)]


def _is_held(file: Path) -> bool:
    try:
        with FileLock(file, blocking=False):
            pass
    except Timeout:
        return True
    file.unlink(missing_ok=True)
    return False
