"""Tables of stacks, stockouts, expired stacks and the simulator's ledger."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from moorage.cli.views.format import count, duration, error_line, grid, joined, scope, text
from moorage.cli.views.rows import humanised, tally
from moorage.model.messages import Expired, Reaping
from moorage.model.report import Report
from moorage.model.stockout_memory import Stockout

if TYPE_CHECKING:
    from moorage.sim import Ledger


def stacks_view(reports: list[Report], now: float, paused: Collection[str]) -> RenderableType:
    if not reports:
        return text("There are no stacks. `moorage up FILE` makes one.")
    rows = [_stack_cells(report, now, report.stack in paused) for report in reports]
    return grid(rows, "stack", "state", "last run", "resources", "where", flexible=2)


def _stack_cells(report: Report, now: float, paused: bool) -> list[Text]:
    state = humanised(report.outcome or ("paused" if paused else "running"))
    when = report.finished or report.started
    notes = [
        tally(report),
        report.cleanup and f"{len(report.cleanup)} to clean up",
        report.drift and "drift",
        report.expires and f"expires in {duration(report.expires - now)}",
    ]
    return [
        text(report.stack, "bold"),
        text(state, "green" if state == "ready" else "yellow"),
        text(f"{duration(now - when)} ago" if when else ""),
        text(", ".join(note for note in notes if isinstance(note, str) and note)),
        text(scope(report.scope), "dim"),
    ]


def stockouts_view(stockouts: list[Stockout], now: float) -> RenderableType:
    if not stockouts:
        return text("No stockout has been seen lately.")
    rows = [
        [
            text(stockout.capacity_pool, "bold"),
            text(f"{duration(now - stockout.at)} ago"),
            text(stockout.count),
            text(stockout.message, "dim"),
        ]
        for stockout in sorted(stockouts, key=lambda stockout: -stockout.at)
    ]
    table = grid(rows, "capacity", "last out", "times", "the cloud said")
    return Group(table, text("These are tried last for a while. None is skipped.", "dim"))


def reaping_view(reaping: Reaping, now: float) -> RenderableType:
    parts: list[RenderableType] = [error_line(w, severity="warning") for w in reaping.warnings]
    if not reaping.stacks:
        return Group(*parts, text("No expired stack was found."))
    rows = [_expired_cells(expired, now) for expired in reaping.stacks]
    parts.append(grid(rows, "stack", "expired", "state", "holds"))
    if not any(expired.report for expired in reaping.stacks):
        parts.append(text("Nothing was deleted. Run it again with --yes to go ahead."))
    return Group(*parts)


def _expired_cells(expired: Expired, now: float) -> list[Text]:
    report = expired.report or Report(stack=expired.stack)
    failures = [report.error, *(status.error for status in report.resources.values())]
    errors = [error_line(error.message, error.advice) for error in failures if error]
    state = {None: "expired", "ready": "renewed"}.get(report.outcome, report.outcome or "")
    return [
        text(expired.stack, "bold"),
        text(f"{duration(now - expired.expires)} ago"),
        text(humanised(state)),
        joined(text(", ".join(expired.names)), *errors, by="\n"),
    ]


def ledger_view(ledger: "Ledger") -> RenderableType:
    rows = [
        [
            text(resource.kind, "dim"),
            text(resource.place),
            text(resource.state, "red" if resource.state == "deleted" else "green"),
            text(resource.name + (f" ({count(resource.gpus, 'GPU')})" if resource.gpus else "")),
        ]
        for resource in sorted(ledger.created(), key=lambda resource: resource.kind)
    ]
    refused = sum(1 for call in ledger.writes() if not call.applied)
    totals = (
        f"{count(len(ledger.calls), 'call')}, with {count(refused, 'write')} refused. "
        f"{count(ledger.gpus, 'GPU')} held now, and {ledger.peak_gpus} at most."
    )
    return Group(Text(), text("The simulated cloud's own ledger", "bold"), grid(rows), text(totals))
