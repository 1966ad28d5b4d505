"""A full disk under the nonce store is named in one line, and fails no work for good."""

import json
import logging
import sqlite3

import pytest
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker._workflow import _DeadlockError

from moorage.activities.support.secrets import Secrets
from moorage.runtime.access.nonces import Nonces
from moorage.runtime.embedded.disk import DiskFull, needing_room
from moorage.runtime.worker.json_log import JsonLines
from tests.access.test_long_runs import world
from tests.support.stacks import address, stack
from tests.support.waiting import until

__all__ = ["world"]

FULL = "cannot write its state in .*: database or disk is full"
DOCUMENT = stack(ip=address())


def execute(nonces, script):
    with nonces._lock:
        nonces._database.executescript(script)


def fill(nonces, when="true"):
    """Each matching write now needs a page more than SQLite may have."""
    execute(
        nonces,
        f"""
        CREATE TRIGGER full BEFORE INSERT ON used WHEN {when}
            BEGIN INSERT INTO runs VALUES (zeroblob(100000)); END;
        PRAGMA max_page_count = 10;
        """,
    )


def exceptions(records):
    lines = map(JsonLines(Secrets({})).format, list(records))
    return [entry["exception"] for entry in map(json.loads, lines) if "exception" in entry]


async def assert_is_named_and_outlasted(world, caplog, times):
    await until(lambda: len(exceptions(caplog.records)) >= times)
    assert "database or disk is full" in str(exceptions(caplog.records))
    assert "Traceback" not in str(exceptions(caplog.records))
    execute(
        world.client.service_client.keys.nonces,
        "DROP TRIGGER full; PRAGMA max_page_count = 100000;",
    )
    await world.ready(DOCUMENT)


def test_only_a_lack_of_room_is_blamed_on_the_disk(tmp_path):
    fill(nonces := Nonces(tmp_path))
    with pytest.raises(DiskFull, match=FULL):
        nonces.use("nonce", "place")

    execute(nonces, "DROP TABLE used;")
    with pytest.raises(sqlite3.OperationalError):
        nonces.use("nonce", "place")


@pytest.mark.parametrize(
    ("error", "is_bug"),
    [
        (RPCError("connection reset", RPCStatusCode.UNAVAILABLE, b""), False),
        (_DeadlockError("workflow didn't yield within 2 seconds"), False),
        (KeyError("gpus"), True),
    ],
)
def test_only_a_bug_is_logged_with_its_traceback(error, is_bug):
    with pytest.raises(type(error)) as raised:
        raise error
    record = logging.makeLogRecord(
        {"exc_info": (raised.type, error, raised.tb), "levelname": "ERROR"}
    )

    [logged] = exceptions([record])

    assert (str(error) in logged, "Traceback" in logged) == (True, is_bug)


@pytest.mark.slow
@pytest.mark.parametrize(
    "when",
    # An activity's nonce is used at a time, and a start's by a run.
    ["NEW.place LIKE '%+00:00'", "NEW.place NOT LIKE '%+00:00'"],
    ids=["before it begins", "as it starts the record"],
)
async def test_an_activity_is_retried_more_often_than_for_a_bug(world, caplog, when):
    nonces = world.client.service_client.keys.nonces
    await world.stop()
    run = await world.start(DOCUMENT)
    fill(nonces, when)
    await world.start_worker()

    await assert_is_named_and_outlasted(world, caplog, times=5)
    assert (await run.result()).outcome == "ready"


@pytest.mark.slow
async def test_a_command_and_a_workflow_task_name_the_disk(world, caplog, tmp_path):
    fill(world.client.service_client.keys.nonces)

    with pytest.raises(DiskFull, match=FULL), needing_room(tmp_path):
        await world.start(DOCUMENT)

    await assert_is_named_and_outlasted(world, caplog, times=1)
