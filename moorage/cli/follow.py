"""Follows a run: shows its plan, asks for approval and shows progress."""

import asyncio
import contextlib
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from temporalio.service import RPCError, RPCStatusCode

from moorage.cli.console import Screen
from moorage.cli.exits import BY_OUTCOME, Exit
from moorage.cli.failures import Interrupted
from moorage.cli.finish import Finisher
from moorage.cli.progress import Progress
from moorage.cli.views.plans import plan_view
from moorage.model.report import Report
from moorage.runtime.client.start import cancel_all

if TYPE_CHECKING:
    from moorage.runtime.client.session import Session
    from moorage.runtime.client.stacks import Run

_OUTAGE = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.UNKNOWN,  # The "transport error" of a connection that broke in mid-call.
)
_OUTAGE_SECONDS = 300


def is_held(report: Report) -> bool:
    return report.outcome == "needs_approval" and report.finished is None


@dataclass
class Follower:
    session: "Session"
    screen: Screen
    run: "Run"
    yes: bool = False
    """The run was approved in advance, so it waits for approval only briefly."""
    detach: bool = False
    """Leave as soon as the run has a plan that needs nothing more from the user."""
    throwaway: bool = False
    """The cloud and the state end with this command."""
    shows_plan: bool = True
    resume: str = "Run the same command"
    warned: Collection[str] = ()
    """Warnings that the user has already seen, with their lines."""
    answered: set[str] = field(default_factory=set)
    """Digests of the plans that the user has given a yes or a no."""
    _shown: set[str] = field(default_factory=set)

    async def follow(self) -> Exit:
        report = await self.watch()
        finisher = Finisher(self.session, self.screen, self.throwaway, self.warned)
        if report.finished and not self.detach:
            report = await finisher.await_cleanup(report)
        finisher.present(report)
        return Exit.FAILED if finisher.is_stuck(report) else BY_OUTCOME[report.outcome]

    async def watch(self) -> Report:
        try:
            with Progress(self.screen, Report(stack=self.run.stack)) as progress:
                return await self._follow_through_outages(progress)
        except asyncio.CancelledError:
            if self.throwaway:
                raise
            raise Interrupted(self.run.stack, self._how_to_go_on()) from None

    async def _follow_through_outages(self, progress: Progress) -> Report:
        while True:
            try:
                return await self._follow(progress)
            except RPCError as error:
                if error.status not in _OUTAGE:
                    raise
                await self._await_server(progress)

    async def _await_server(self, progress: Progress) -> None:
        """Wait for the server, up to a limit: it may be gone for good, as after a full disk."""
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            await asyncio.sleep(1)
            try:
                await self.run.handle.describe()
                return
            except RPCError as error:
                if error.status not in _OUTAGE or time.monotonic() > deadline:
                    raise
            progress.update(
                progress.report.model_copy(update={"waiting_for": "Temporal to answer"})
            )

    async def _follow(self, progress: Progress) -> Report:
        async with contextlib.aclosing(self.run.follow()) as reports:
            async for report in reports:
                await self._show_plan(report)
                progress.update(report)
                if is_held(report):
                    if not await self._ask_for_approval(report, progress):
                        break
                elif self.detach and (report.plan or report.waiting_for):
                    break
        return progress.report

    async def _show_plan(self, report: Report) -> None:
        """Show the first plan, and any later one that needs approval."""
        plan = report.plan
        if plan is None or not (is_held(report) or (self.shows_plan and not self._shown)):
            return
        if plan.digest not in self._shown | self.answered:
            self._shown.add(plan.digest)
            # A long plan takes seconds to draw, and an embedded worker shares this event loop.
            plain = plan.model_copy(update={"warnings": []})
            await asyncio.to_thread(lambda: self.screen.tell(plan_view(plain)))
            self.screen.note("")

    async def _ask_for_approval(self, report: Report, progress: Progress) -> bool:
        """Returns False if the run must be left waiting for approval."""
        assert report.plan
        if self.yes or report.plan.digest in self.answered:
            return True
        if not self.screen.can_ask:
            return False
        self.answered.add(report.plan.digest)
        with progress.paused():
            approved = await self.screen.confirm("Apply this plan?")
        if approved:
            await self.run.approve(report.plan)
        else:
            self.detach = False
            await cancel_all([self.run])
        return True

    def _how_to_go_on(self) -> str:
        stack = self.run.stack
        stop = f"`moorage cancel {stack}` to stop and clear what is half made."
        if self.session.will_be_kept(stack):
            return f"The run carries on. Use `moorage status {stack}` to look, or {stop}"
        return f"What the cloud has begun goes on. {self.resume} to resume, or {stop}"
