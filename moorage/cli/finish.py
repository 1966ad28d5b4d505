"""After a run: its clean-up and its summary."""

import asyncio
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from moorage.cli.console import Screen
from moorage.cli.failures import Interrupted
from moorage.cli.progress import Progress
from moorage.cli.views.format import count, error_line
from moorage.cli.views.summary import summary
from moorage.model.report import Report

if TYPE_CHECKING:
    from moorage.runtime.client.session import Session


@dataclass
class Finisher:
    session: "Session"
    screen: Screen
    throwaway: bool = False
    warned: Collection[str] = ()

    async def await_cleanup(self, report: Report) -> Report:
        """Wait for the clean-up in embedded mode, where no other worker would finish it."""
        if self.session.is_client or not report.cleanup:
            return report
        leftovers = count(len(report.cleanup), "leftover")
        self.screen.note(f"Staying to remove {leftovers}, which could otherwise be billed.", "dim")
        try:
            return await self._watch(report)
        except asyncio.CancelledError:
            if self.throwaway:
                raise
            advice = f"Clean-up is unfinished; `moorage cancel {report.stack}` finishes it."
            raise Interrupted(report.stack, advice) from None

    def is_stuck(self, report: Report) -> bool:
        """Whether all that is left of the clean-up has failed, with nobody staying to retry it."""
        failing = bool(report.cleanup) and all(leftover.error for leftover in report.cleanup)
        return failing and not self.session.is_client

    def present(self, report: Report) -> None:
        if report.error and not (report.resources or report.cleanup or report.kept):
            self.screen.tell(error_line(report.error.message, report.error.advice))
            self.screen.document(report)
            return
        fresh = [
            w for w in report.warnings if not any(warning.endswith(w) for warning in self.warned)
        ]
        view = summary(
            report.model_copy(update={"warnings": fresh}),
            time.time(),
            kept=self.session.will_be_kept(report.stack),
            throwaway=self.throwaway,
        )
        self.screen.result(view, report)

    async def _watch(self, report: Report) -> Report:
        with Progress(self.screen, report) as progress:
            async for latest in self.session.stacks.follow_clean_up(report):
                progress.update(latest)
        return progress.report
