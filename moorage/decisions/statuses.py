"""Rows of the report."""

from collections.abc import Sequence

from moorage.decisions.verdict import state_for
from moorage.model.errors import Fault
from moorage.model.graph import Node
from moorage.model.report import Report, Row
from moorage.model.resource import Seen


def settle_row(row: Row, seen: Seen | None, why: Fault | None, now: float) -> Row:
    row.state, row.error = (state_for(why) if why else "ready"), why
    row.trying, row.waiting_for, row.waits_until, row.finished = [], "", None, now
    row.started = row.started or now
    if seen:
        row.outputs, row.note = seen.outputs, seen.note
        row.commands = [] if why else seen.commands
    return row


def skipped_row(kind: str, note: str, now: float) -> Row:
    return Row(kind=kind, state="skipped", note=note, finished=now)


def waiting_row(node: Node, needs: Sequence[str], since: float) -> Row:
    named = [
        f"{need} to be {node.parent_ready}" if need == node.parent and node.parent_ready else need
        for need in needs[:3]
    ]
    more = f" and {len(needs) - 3} more" if len(needs) > 3 else ""
    state = "waiting" if needs else "pending"
    return Row(kind=node.kind, state=state, waiting_for=", ".join(named) + more, started=since)


def only_waits_for_capacity(report: Report) -> bool:
    """Whether all that the run still does is go round candidates that have lacked capacity."""
    unfinished = [row for row in report.resources.values() if row.finished is None]
    working = any(row.trying and not row.waits_until for row in unfinished)
    return any(row.waits_until for row in unfinished) and not working
