"""`demo`."""

import asyncio
import time
from pathlib import Path
from typing import TYPE_CHECKING

from moorage.cli.commands.up import bring_up, read_request
from moorage.cli.console import Screen
from moorage.cli.exits import BY_OUTCOME, Exit
from moorage.cli.options import Source
from moorage.cli.progress import Progress
from moorage.cli.sessions import in_session, report_of
from moorage.cli.simulation import simulated
from moorage.cli.views.lists import ledger_view
from moorage.cli.views.summary import summary
from moorage.model.errors import CloudError
from moorage.model.report import Report
from moorage.sim import Simulator, StockRule

if TYPE_CHECKING:
    from moorage.runtime.client.session import Session

STACK = Path(__file__).with_name("demo-stack.yaml")
SCENARIO = Path(__file__).with_name("demo-scenario.yaml")

_NAME, _POOL, _GPU, _LOST_ZONE = "demo", "gpus", "nvidia-l4", "us-central1-b"
_POLL_SECONDS = 0.3
_HEAL_WITHIN = 150

_INTRODUCTION = (
    "The cloud is simulated; Temporal and the Google and AWS SDKs are real. What is in store: a "
    "new GKE cluster that is too busy for its GPU pool, a zone with no L4s, a SageMaker region "
    "with no instances, and then the loss of the pool's spot nodes."
)


def demo() -> Exit:
    screen = Screen()
    screen.note(_INTRODUCTION)
    screen.note(f"The stack file is {STACK}", "dim")
    with simulated(str(SCENARIO)) as simulator:
        request = read_request(Source((str(STACK),)), (), None, screen)

        async def job(session: "Session") -> Exit:
            status = await bring_up(session, screen, request, detach=False, throwaway=True)
            return status or await _lose_and_heal(session, screen, simulator)

        status = in_session(screen, job)
        screen.result(ledger_view(simulator.ledger))
    return status


async def _lose_and_heal(session: "Session", screen: Screen, simulator: Simulator) -> Exit:
    """No zone has stock until the loss has been shown, so the heal cannot come first."""
    simulator.scenario.stock = [StockRule(type=_GPU)]
    taken = simulator.interrupt()
    _narrate(screen, f"Now Google takes back the {taken} spot nodes. `moorage status` shows it:")
    try:
        async with asyncio.timeout(_HEAL_WITHIN):
            degraded = await _await_degraded(session)
            screen.result(summary(degraded, time.time(), throwaway=True))

            simulator.scenario.stock = [StockRule(place=_LOST_ZONE, type=_GPU)]
            _narrate(screen, "The other zone has L4s again. Nobody runs `up`: the worker heals it.")
            healed = await _follow_heal(session, screen, degraded)
    except TimeoutError:
        raise CloudError("timeout", f"`{_POOL}` was not healed in {_HEAL_WITHIN}s") from None
    screen.result(summary(healed, time.time(), throwaway=True))
    return BY_OUTCOME[healed.outcome]


async def _await_degraded(session: "Session") -> Report:
    """A report has no outcome while the worker is trying to heal."""
    from moorage.runtime.client.status import current_report

    while True:
        if (stored := await report_of(session, _NAME)).finished:
            report = await current_report(session, stored, cached=False)
            if report.outcome == "degraded":
                return _pool_only(report)
        await asyncio.sleep(_POLL_SECONDS)


async def _follow_heal(session: "Session", screen: Screen, degraded: Report) -> Report:
    with Progress(screen, degraded) as progress:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            report = _pool_only(await report_of(session, _NAME))
            if report.started != degraded.started:  # The record may not know of the loss yet.
                progress.update(report)
                if report.moves and report.finished and not report.cleanup:
                    return report


def _narrate(screen: Screen, words: str) -> None:
    screen.note("")
    screen.notice(words)


def _pool_only(report: Report) -> Report:
    """The rest of the stack has been shown, and does not change."""
    statuses = {
        key: status.model_copy(update={"outputs": {}, "attempts": []})
        for key, status in report.resources.items()
        if key == _POOL
    }
    return report.model_copy(update={"resources": statuses, "destroyed": []})
