"""The embedded server's database file."""

import contextlib
import sqlite3
from pathlib import Path


def discard_if_unused(database: Path) -> None:
    """The server sets up only a file that is missing, and never finishes one that it has begun.

    So a full disk or a kill during its first start would break the home for good.
    """
    if database.exists() and not _may_hold_workflows(database):
        for suffix in ("-wal", "-shm", ""):
            Path(f"{database}{suffix}").unlink(missing_ok=True)


def _may_hold_workflows(database: Path) -> bool:
    try:
        uri = f"{database.absolute().as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as reading:
            return reading.execute("SELECT 1 FROM executions LIMIT 1").fetchone() is not None
    except sqlite3.Error as error:
        return "no such table" not in str(error)
