"""Noticing that the embedded state cannot be written.

On a full disk the server stays alive and fails every write, and its clients retry without end.
What it had committed is safe, so a command only has to stop and say why.
"""

import asyncio
import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from moorage.runtime.errors import Unavailable

_ROOM_BYTES = 2**20
"""Enough for the server to set up a new database."""
_PAGE_BYTES = 4096
_WAIT_SECONDS = 5
_SQLITE_ERRORS = ("database or disk is full", "disk I/O error")


class DiskFull(Unavailable):
    def __init__(self, folder: Path, cause: str) -> None:
        super().__init__(
            f"moorage cannot write its state in {folder}: {cause}",
            "make room on that disk and run the same command again; it carries on from here",
        )


class DiskWatch:
    """Tries the disk, and reads what the server logs from now on."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self._read = log.stat().st_size if log.exists() else 0

    def check(self) -> None:
        """Raise `DiskFull`."""
        blame_disk(self._log.parent, self._new_log_text())

    def _new_log_text(self) -> str:
        with contextlib.suppress(FileNotFoundError), self._log.open("rb") as log:
            restarted = os.fstat(log.fileno()).st_size < self._read
            log.seek(0 if restarted else self._read)
            text, self._read = log.read(), log.tell()
            return text.decode(errors="replace")
        return ""


def blame_disk(folder: Path, errors: str) -> None:
    """Raise `DiskFull` if SQLite's errors show it.

    The disk is tried too, as a full one may cause other errors, or keep them out of a log.
    """
    require_room(folder)
    if cause := next((error for error in _SQLITE_ERRORS if error in errors), None):
        raise DiskFull(folder, cause)


def require_room(folder: Path) -> None:
    """Only a write can tell: the free space leaves out quotas, inodes and root's reserve."""
    try:
        size = _PAGE_BYTES if shutil.disk_usage(folder).free > _ROOM_BYTES else _ROOM_BYTES
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(os.urandom(size))
    except OSError as error:
        raise DiskFull(folder, error.strerror or str(error)) from None


@contextlib.contextmanager
def needing_room(folder: Path) -> Iterator[Path]:
    """A full disk breaks things in many ways, so it is named in place of any such failure."""
    require_room(folder)
    try:
        yield folder
    except Exception as error:
        if isinstance(error.__cause__, DiskFull):
            raise error.__cause__ from None
        require_room(folder)
        raise


async def await_room(folder: Path) -> bool:
    """False if the folder was removed instead."""
    while True:
        await asyncio.sleep(_WAIT_SECONDS)
        if not folder.is_dir():
            return False
        with contextlib.suppress(DiskFull):
            require_room(folder)
            return True
