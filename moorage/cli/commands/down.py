"""`down`, `release` and `reap`."""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from moorage.cli.console import Screen
from moorage.cli.exits import BY_OUTCOME, BadInput, Exit
from moorage.cli.inputs import read_name_or_stack
from moorage.cli.options import Source
from moorage.cli.sessions import in_session, report_of
from moorage.cli.views.lists import reaping_view
from moorage.cli.views.plans import plan_view
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.graph import RunOptions
from moorage.model.location import SearchScope
from moorage.model.messages import Reaping
from moorage.model.plan import Plan
from moorage.model.report import Report
from moorage.stackfile.stack import valid_key

if TYPE_CHECKING:
    from moorage.runtime.client.session import Session

_GIVE_THE_FILE = "give its stack file, and what it made is found by its ownership labels"


def down(source: Source, yes: bool, as_json: bool) -> Exit:
    screen = Screen(as_json)
    target = read_name_or_stack(source, screen)
    stack = target if isinstance(target, str) else target["name"]

    async def job(session: "Session") -> Exit:
        from moorage.cli.follow import Follower
        from moorage.runtime.client.start import start_down

        runs = await session.open_runs(stack)
        if isinstance(target, str) and not runs:
            report = await report_of(session, stack, _GIVE_THE_FILE)
            if await _has_nothing_left(session, screen, stack):
                _say_nothing_is_left(screen, report)
                return Exit.DONE
        if not yes and (refusal := await _ask_first(session, screen, target, running=bool(runs))):
            return refusal
        run = await start_down(session, target, screen.notice)
        session.work_on(stack)
        return await Follower(session, screen, run, shows_plan=yes).follow()

    return in_session(screen, job)


async def _has_nothing_left(session: "Session", screen: Screen, stack: str) -> bool:
    """An empty record proves nothing, as another install may have brought the stack up again."""
    if not await session.stacks.owns_nothing(stack):
        return False
    plan = await _plan_deletion(session, screen, stack)
    return not (plan.steps or plan.warnings)


def _say_nothing_is_left(screen: Screen, last: Report) -> None:
    if last.outcome == "deleted":
        screen.result(f"`{last.stack}` is already deleted.", last)
    else:
        said = f"`{last.stack}` has nothing on record. If state was lost, {_GIVE_THE_FILE}."
        screen.result(said, Report(stack=last.stack, outcome="deleted"))


async def _plan_deletion(session: "Session", screen: Screen, target: str | Json) -> Plan:
    with screen.busy("Looking at the cloud"):
        return await session.stacks.plan(target, RunOptions(down=True), session.private_queue())


async def _ask_first(
    session: "Session", screen: Screen, target: str | Json, *, running: bool
) -> Exit | None:
    """Ask before deleting. Returns None to go ahead, or else the exit status."""
    plan = await _plan_deletion(session, screen, target)
    if not (plan.pending or running):
        return None
    screen.tell(plan_view(plan))
    if running:
        screen.note("A run is under way. It would be cancelled, and what it made deleted.")
    report = Report(stack=plan.stack, outcome="needs_approval", plan=plan, scope=plan.scope)
    if not screen.can_ask:
        screen.result("Nothing was deleted. Run it again with --yes to go ahead.", report)
    elif await screen.confirm(f"Delete all that `{plan.stack}` owns?"):
        return None
    else:
        report.outcome = "cancelled"
        screen.result("Nothing was deleted.", report)
    return BY_OUTCOME[report.outcome]


def release(source: Source, as_json: bool) -> Exit:
    screen = Screen(as_json)
    first, *rest = source.files
    keys = [word for word in rest if word == valid_key(word) or not Path(word).exists()]
    if not keys:
        raise BadInput("name the resources to let go of", "see `moorage release --help`")
    files = (first, *(word for word in rest if word not in keys))
    target = read_name_or_stack(dataclasses.replace(source, files=files), screen)

    async def job(session: "Session") -> Exit:
        from moorage.cli.follow import Follower
        from moorage.runtime.client.start import start_release

        if isinstance(target, str):
            await report_of(session, target, _GIVE_THE_FILE)
        run = await start_release(session, target, keys)
        session.work_on(run.stack)
        return await Follower(session, screen, run, shows_plan=False).follow()

    return in_session(screen, job)


def reap(projects: Sequence[str], regions: Sequence[str], yes: bool, as_json: bool) -> Exit:
    if not (projects or regions):
        raise BadInput("say where to look, with --project or --region")
    screen = Screen(as_json)
    scope = SearchScope.of(projects=sorted(set(projects)), regions=sorted(set(regions)))

    async def job(session: "Session") -> Exit:
        with screen.busy("Looking for expired stacks"):
            reaping = await session.stacks.reap(scope, delete=False, queue=session.private_queue())
        if yes and reaping.stacks:
            with screen.busy(f"Deleting {', '.join(each.stack for each in reaping.stacks)}"):
                reaping = await _delete_expired(session, scope, reaping)
        if error := reaping.error:
            raise CloudError(error.class_, error.message, error.advice)
        screen.result(reaping_view(reaping, time.time()), reaping)
        return _reaping_status(reaping, yes)

    return in_session(screen, job)


async def _delete_expired(session: "Session", scope: SearchScope, listed: Reaping) -> Reaping:
    """`Reap` searches again, so it may also delete a stack that has expired since."""
    from moorage.runtime.worker.serve import serving_runs

    for expired in listed.stacks:
        session.announce(expired.stack)
        session.work_on(expired.stack)
    queue = session.private_queue()
    async with serving_runs(session, queue):
        return await session.stacks.reap(scope, delete=True, queue=queue)


def _reaping_status(reaping: Reaping, yes: bool) -> Exit:
    if reaping.stacks and not yes:
        return Exit.PENDING
    failed = any(each.report and BY_OUTCOME[each.report.outcome] for each in reaping.stacks)
    # A place that could not be read may hold an expired stack.
    return Exit.FAILED if failed or reaping.warnings else Exit.DONE
