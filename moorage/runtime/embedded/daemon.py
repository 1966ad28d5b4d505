"""The background worker that an embedded `--detach` leaves for one stack."""

import asyncio
import contextlib
import os
import subprocess
import sys
from collections.abc import Mapping

from temporalio.service import RPCError

from moorage.activities.state.recovery import resume_clean_up
from moorage.runtime import logs, signals
from moorage.runtime.client.connect import open_session
from moorage.runtime.client.session import Session, keeping
from moorage.runtime.embedded.disk import DiskFull, await_room
from moorage.runtime.embedded.home import state_folder
from moorage.runtime.errors import Unavailable

_LOOK_SECONDS = 1


async def start_daemon(stack: str, environ: Mapping[str, str]) -> int:
    """Gives its process id, once it holds its share of the server."""
    keeper = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, stack],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environ,
        start_new_session=True,
    )
    assert keeper.stdout
    with keeper.stdout:
        if not await asyncio.to_thread(keeper.stdout.readline):
            advice = "run the same command without --detach to carry on"
            raise Unavailable("the background worker did not start", advice)
    return keeper.pid


async def _keep(stack: str) -> None:
    """Nobody would read its error, and the stack's timers need it, so it waits out a full disk."""
    folder, started = state_folder(os.environ), asyncio.Event()
    while True:
        try:
            return await _work(stack, started)
        except DiskFull:
            if not (started.is_set() and await await_room(folder)):
                raise


async def _work(stack: str, started: asyncio.Event) -> None:
    async with open_session(os.environ) as session:
        assert session.server
        presence = session.server.presence
        if started.is_set() and presence.others(keeping(stack)):
            return
        presence.enter(keeping(stack))
        session.announce(stack)
        await session.attend()
        session.work_on(stack)
        if not started.is_set():
            print("ready", flush=True)
            started.set()
        # A later keeper has the fresher credentials.
        while presence.is_latest(keeping(stack)) and await _is_needed(session, stack):
            await asyncio.sleep(_LOOK_SECONDS)


async def _is_needed(session: Session, stack: str) -> bool:
    with contextlib.suppress(RPCError):  # The server may be restarting.
        if not await session.open_runs(stack):
            report = await session.stacks.status(stack)
            if report and report.cleanup:
                await resume_clean_up(session.client, stack)
            return bool(report and (report.cleanup or report.timers))
    return True


if __name__ == "__main__":
    logs.silence()
    signals.run(_keep(sys.argv[1]))
