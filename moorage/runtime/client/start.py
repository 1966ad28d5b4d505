"""Starting a run, given what the stack already has under way."""

from collections.abc import Callable, Collection

from temporalio.service import RPCError, RPCStatusCode

from moorage.model.base import Json
from moorage.model.graph import RunOptions
from moorage.model.ids import SUPERSEDED
from moorage.runtime.client.session import Session
from moorage.runtime.client.stacks import Run

Tell = Callable[[str], object]


async def start_up(
    session: Session, document: Json, options: RunOptions, tell: Tell = lambda _: None
) -> Run:
    """Start `Up`. An interrupted run of another file is cancelled before a worker resumes it."""
    stack = document["name"]
    session.announce(stack)
    earlier = await session.open_runs(stack)
    run = await session.stacks.up(document, options)
    others = [other for other in earlier if other.handle.id != run.handle.id]
    await _go_before_expiry(session, run)
    if run.joined:
        tell(_joined(run))
    elif others and session.is_unattended(stack):
        await cancel_all(others, SUPERSEDED)
        tell(f"Cancelled the unfinished run {others[0].handle.id}, to do this one.")
    elif others:
        tell(f"This run is queued behind {others[-1].handle.id}.")
    return run


async def start_down(session: Session, target: str | Json, tell: Tell = lambda _: None) -> Run:
    """Any `Up` is cancelled first."""
    stack = target if isinstance(target, str) else target["name"]
    session.announce(stack)
    runs = await session.open_runs(stack)
    ups = [run for run in runs if (await run.handle.describe()).workflow_type == "Up"]
    await cancel_all(ups)
    if ups:
        tell(f"Cancelled the run {ups[0].handle.id} first.")
    run = await session.stacks.down(target, RunOptions(yes=True))
    if run.joined:
        tell(_joined(run))
    return run


async def start_release(session: Session, target: str | Json, keys: Collection[str]) -> Run:
    session.announce(target if isinstance(target, str) else target["name"])
    run = await session.stacks.down(target, RunOptions(yes=True, release=sorted(set(keys))))
    await _go_before_expiry(session, run)
    return run


async def cancel_all(runs: Collection[Run], reason: str = "") -> None:
    """Those queued go first, so that none starts when the one ahead of it ends."""
    for run in reversed(list(runs)):
        try:
            await run.cancel(reason)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:  # It has just ended.
                raise


async def _go_before_expiry(session: Session, run: Run) -> None:
    """Keep an overdue expiry from running first. One is overdue only if no worker was running."""
    if session.is_unattended(run.stack):
        await session.stacks.hold_back_expiry(run)


def _joined(run: Run) -> str:
    return f"Joined the run {run.handle.id}, which was already under way."
