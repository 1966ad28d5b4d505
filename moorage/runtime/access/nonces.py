"""Where each signature was used, so that a copy is refused. All processes of a home share it."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from moorage.runtime.access.files import NONCES
from moorage.runtime.embedded.disk import blame_disk

_TABLES = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS used (nonce TEXT PRIMARY KEY, place TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS runs (run TEXT PRIMARY KEY) WITHOUT ROWID;
"""


class Nonces:
    def __init__(self, folder: Path) -> None:
        self._folder, file = folder, folder / NONCES
        # SQLite does not wait its turn to switch to WAL.
        with self._naming_a_full_disk(), FileLock(folder / "nonces.lock"):
            if not file.exists():
                file.touch(0o600)
            self._database = sqlite3.connect(file, timeout=30, check_same_thread=False)
            self._database.executescript(_TABLES)
        self._lock = threading.Lock()  # Workflows run in threads.

    def use(self, nonce: str, place: str) -> bool:
        """Whether `place` is the first to use the nonce. A replay gets the same answer."""
        find = "SELECT place FROM used WHERE nonce = ?"
        if (first := self._execute(find, nonce)) is None:
            self._execute("INSERT OR IGNORE INTO used VALUES (?, ?)", nonce, place)
            first = self._execute(find, nonce)
        return bool(first == place)

    def start(self, nonce: str, run: str) -> bool:
        """As `use`, for the signature that starts a run, which is then known as the owner's."""
        if (is_first := self.use(nonce, run)) and not self.is_owners(run):
            self._execute("INSERT OR IGNORE INTO runs VALUES (?)", run)
        return is_first

    def is_owners(self, run: str) -> bool:
        return bool(self._execute("SELECT 1 FROM runs WHERE run = ?", run))

    def _execute(self, statement: str, *values: object) -> Any:
        with self._naming_a_full_disk(), self._lock, self._database as database:
            rows = database.execute(statement, values).fetchall()
        return rows[0][0] if rows else None

    @contextlib.contextmanager
    def _naming_a_full_disk(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            blame_disk(self._folder, str(error))
            raise
