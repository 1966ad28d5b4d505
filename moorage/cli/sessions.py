"""From a command to a session with Temporal."""

import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import click

from moorage.cli.console import Screen
from moorage.cli.exits import BadInput, Exit
from moorage.runtime import logs, signals
from moorage.runtime.client.connect import open_session
from moorage.stackfile.suggestions import did_you_mean

if TYPE_CHECKING:
    from moorage.model.report import Report
    from moorage.runtime.client.session import Session


def in_session(
    screen: Screen,
    job: Callable[["Session"], Awaitable[Exit]],
    *,
    attend: bool = True,
    traced: bool = True,
) -> Exit:
    context = click.get_current_context(silent=True)
    command = f"moorage {context.info_name}" if traced and context else None

    async def work() -> Exit:
        async with open_session(os.environ, screen.busy, command=command) as session:
            if attend:
                await session.attend()
            return await job(session)

    logs.silence()
    return signals.run(work())


async def report_of(session: "Session", stack: str, advice: str | None = None) -> "Report":
    """The stack's report. Raises `BadInput` if there is no record of the stack."""
    if report := await session.stacks.status(stack):
        return report
    hints = [did_you_mean(stack, await session.stacks.names()), advice]
    raise BadInput(
        f"there is no record of a stack `{stack}`", " ".join(filter(None, hints)) or None
    )
