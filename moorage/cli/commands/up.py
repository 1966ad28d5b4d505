"""`up`."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from moorage.cli.console import Screen
from moorage.cli.exits import BadInput, Exit
from moorage.cli.inputs import read_saved_plan, read_stack, replacing
from moorage.cli.options import Source
from moorage.cli.sessions import in_session
from moorage.model.base import Json
from moorage.model.graph import RunOptions
from moorage.stackfile.problems import InvalidStack

if TYPE_CHECKING:
    from moorage.runtime.client.session import Session


@dataclass
class Request:
    document: Json
    options: RunOptions
    warned: Sequence[str] = ()


def up(
    source: Source,
    replace: Sequence[str],
    saved: Path | None,
    *,
    yes: bool,
    detach: bool,
    simulate: str | None,
    as_json: bool,
) -> Exit:
    screen = Screen(as_json)
    throwaway = simulate is not None
    if detach and throwaway:
        raise BadInput(
            "--detach cannot go with --simulate, whose cloud ends with this command",
            "start `moorage sim`, and export the variables that it prints",
        )
    with contextlib.ExitStack() as held:
        if simulate is None:
            request = read_request(source, replace, saved, screen)
        else:
            from moorage.cli.simulation import prepare_rehearsal, refuse_scenarios, simulated

            simulator = held.enter_context(simulated(simulate))
            try:
                request = read_request(source, replace, saved, screen)
            except InvalidStack:
                refuse_scenarios(source.files)
                raise
            prepare_rehearsal(simulator, request.document, screen)
        request.options.yes = yes
        job = partial(bring_up, screen=screen, request=request, detach=detach, throwaway=throwaway)
        return in_session(screen, job)


def read_request(
    source: Source, replace: Sequence[str], saved: Path | None, screen: Screen
) -> Request:
    given = None
    if source.files:
        loaded = read_stack(source, screen)
        warned = [str(warning) for warning in loaded.warnings]
        given = Request(loaded.document, replacing(loaded, replace), warned)
    if saved is None:
        if given is None:
            raise BadInput("give a stack file, or a saved plan with --plan")
        return given
    plan = read_saved_plan(saved)
    if given is None and (source.name or source.variables):
        raise BadInput("--name and --var cannot change a saved plan", "make a new plan with them")
    other_stack = given is not None and given.document != plan.document
    if other_stack or (replace and sorted(set(replace)) != plan.options.replace):
        raise BadInput(f"{saved} was made from another stack file or options", "make a new plan")
    options = RunOptions(replace=plan.options.replace, reviewed=plan.digest)
    return Request(plan.document, options, given.warned if given else ())


async def bring_up(
    session: "Session", screen: Screen, request: Request, *, detach: bool, throwaway: bool
) -> Exit:
    from moorage.runtime.client.start import start_up
    from moorage.runtime.embedded.daemon import start_daemon

    run = await start_up(session, request.document, request.options, screen.notice)
    if detach and not session.is_client:
        pid = await start_daemon(run.stack, session.environ)
        screen.note(
            f"A background worker (process {pid}) stays while the stack has a run, a timer or "
            f"a pool to heal. `moorage down {run.stack}` ends it.",
            "dim",
        )
    else:
        session.work_on(run.stack)
    # Anywhere but a terminal, the line may end in a log that others read.
    if link := session.link(run, token=screen.is_live and not session.environ.get("CI")):
        screen.note(f"Watch it at {link}", "dim")
    from moorage.cli.follow import Follower  # Only now, so that the run goes on as it loads.

    yes, warned = request.options.yes, request.warned
    return await Follower(session, screen, run, yes, detach, throwaway, warned=warned).follow()
