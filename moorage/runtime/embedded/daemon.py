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
from moorage.runtime.client.session import Session, daemon_role
from moorage.runtime.embedded.disk import DiskFull, await_room
from moorage.runtime.embedded.home import state_folder
from moorage.runtime.errors import Unavailable

_POLL_SECONDS = 1


async def start_daemon(stack: str, environ: Mapping[str, str]) -> int:
    """Start the daemon, and return its process id once it has joined the server."""
    daemon = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, stack],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environ,
        start_new_session=True,
    )
    assert daemon.stdout
    with daemon.stdout:
        if not await asyncio.to_thread(daemon.stdout.readline):
            advice = "run the same command without --detach to carry on"
            raise Unavailable("the background worker did not start", advice)
    return daemon.pid


async def _run(stack: str) -> None:
    """Run the daemon. It waits out a full disk, as the stack's timers depend on it."""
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
        if started.is_set() and presence.others(daemon_role(stack)):
            return
        presence.enter(daemon_role(stack))
        session.announce(stack)
        await session.attend()
        session.work_on(stack)
        if not started.is_set():
            print("ready", flush=True)
            started.set()
        # Give way to a later daemon, which has fresher credentials.
        while presence.is_latest(daemon_role(stack)) and await _is_needed(session, stack):
            await asyncio.sleep(_POLL_SECONDS)


async def _is_needed(session: Session, stack: str) -> bool:
    """A stack with a pool always has the timer `keep`, so its daemon stays until `down`."""
    with contextlib.suppress(RPCError):  # The server may be restarting.
        if not await session.open_runs(stack):
            report = await session.stacks.status(stack)
            if report and report.cleanup:
                await resume_clean_up(session.client, stack)
            return bool(report and (report.cleanup or report.timers))
    return True


if __name__ == "__main__":
    logs.silence()
    signals.run(_run(sys.argv[1]))
