"""A database that the server never finished setting up is made again, and no other is touched."""

import contextlib
import sqlite3

import pytest

from moorage.runtime.embedded.database import discard_if_unused

TABLE = "PRAGMA journal_mode = WAL; CREATE TABLE executions (id);"


@pytest.mark.parametrize("script", ["", "CREATE TABLE namespaces (id);", TABLE])
def test_one_that_never_held_a_workflow_goes(tmp_path, script):
    with contextlib.closing(sqlite3.connect(tmp_path / "state.db")) as database:
        database.executescript(script)

    discard_if_unused(tmp_path / "state.db")

    assert list(tmp_path.iterdir()) == []


def test_one_stays_whose_workflow_is_only_in_its_log(tmp_path):
    (killed := tmp_path / "killed ?#").mkdir()
    with contextlib.closing(sqlite3.connect(tmp_path / "state.db")) as database:
        database.executescript(f"{TABLE} INSERT INTO executions VALUES (1);")
        for name in ("state.db", "state.db-wal"):
            (killed / name).write_bytes((tmp_path / name).read_bytes())

    discard_if_unused(killed / "state.db")

    assert (killed / "state.db").exists()


def test_one_that_cannot_be_read_stays(tmp_path):
    (tmp_path / "state.db").write_text("damaged" * 100)

    discard_if_unused(tmp_path / "state.db")

    assert (tmp_path / "state.db").exists()
