"""`logs`: what a manifest's pods or an endpoint's containers have written."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from datetime import datetime
from typing import TYPE_CHECKING

from moorage.cli.console import Screen
from moorage.cli.exits import BadInput, Exit
from moorage.cli.inputs import check_name
from moorage.cli.sessions import in_session, report_of
from moorage.cli.views.format import clean
from moorage.model.errors import CloudError
from moorage.model.logs import LogLine, LogPage, LogsTask
from moorage.stackfile.fields import to_seconds
from moorage.stackfile.suggestions import choose_from

if TYPE_CHECKING:
    from moorage.runtime.client.session import Session

_TAIL = 100
_SHORTEST_PAUSE, _LONGEST_PAUSE = 2, 15
"""Seconds. Each read is a workflow, so a quiet log is read less and less often."""


def logs(
    stack: str, key: str, *, follow: bool, tail: int | None, since: str | None, as_json: bool
) -> Exit:
    screen = Screen(as_json)
    check_name(stack)
    if tail is None and since is None:
        tail = _TAIL
    task = LogsTask(stack=stack, key=key, tail=tail, since=0 if since is None else _moment(since))

    async def job(session: "Session") -> Exit:
        report = await report_of(session, stack)
        if key not in report.resources:
            raise BadInput(f"`{stack}` has no `{key}`", choose_from(key, report.resources))
        lines: list[LogLine] = []
        warned: list[str] = []
        async for page in _pages(session, task, follow=follow):
            for warning in page.warnings:
                if warning not in warned:
                    warned.append(warning)
                    screen.warn(warning)
            if as_json and not follow:
                lines += page.lines
            else:
                _print(page.lines, as_json=as_json)
        screen.document({"stack": stack, "key": key, "lines": lines, "warnings": warned})
        return Exit.DONE

    try:
        return in_session(screen, job)
    except KeyboardInterrupt:
        if not follow:
            raise
        return Exit.INTERRUPTED  # That is how following ends, so it is no failure to report.


async def _pages(session: "Session", task: LogsTask, *, follow: bool) -> AsyncIterator[LogPage]:
    queue, pause, is_first = session.private_queue(), _SHORTEST_PAUSE, True
    while True:
        page = await session.stacks.logs(task, queue)
        if error := page.error:
            # Pods come and go under a log that is followed.
            if is_first or not follow or error.class_ == "denied":
                raise CloudError(error.class_, error.message, error.advice)
            page.warnings.append(error.message)
        yield page
        is_first = False
        task = task.model_copy(update={"tail": None, "cursors": task.cursors | page.cursors})
        if page.has_more:
            continue
        if not follow:
            return
        pause = _SHORTEST_PAUSE if page.lines else min(pause + 1, _LONGEST_PAUSE)
        await asyncio.sleep(pause)


def _print(lines: list[LogLine], *, as_json: bool) -> None:
    for line in lines:
        if as_json:
            print(json.dumps(line.model_dump()), flush=True)
            continue
        for part in line.message.expandtabs().splitlines() or [""]:
            print(clean(f"[{line.source}] {part}"), flush=True)


def _moment(since: str) -> float:
    """A time without a zone is local."""
    try:
        return max(datetime.fromisoformat(since).timestamp(), 0)
    except ValueError:
        try:
            return time.time() - to_seconds(since)
        except ValueError as error:
            raise BadInput(f"--since: {error}", "or give a time, as 2026-01-31T09:00Z") from None
