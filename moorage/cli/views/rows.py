"""A run in progress: a row for each resource."""

from collections import Counter
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from moorage.cli.views.format import candidate, duration, grid, joined, text
from moorage.model.report import Leftover, Operation, Report, ResourceStatus

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_STYLES = {  # In order of priority when not all rows fit on the screen.
    "failed": ("✗", "red"),
    "no_capacity": ("✗", "yellow"),
    "degraded": ("!", "yellow"),
    "creating": ("", "cyan"),
    "updating": ("", "cyan"),
    "deleting": ("", "magenta"),
    "waiting": ("…", "blue"),
    "pending": ("·", "dim"),
    "cancelled": ("-", "yellow"),
    "skipped": ("-", "dim"),
    "ready": ("✓", "green"),
    "deleted": ("✓", "green"),
    "released": ("✓", "green"),
}
STANDING = ("ready", "degraded")
"""The states of a resource that has been made, and is still there."""
_MARGIN = 5
"""Lines that the heading, the footer and the shell's prompt need."""


def live_view(report: Report, now: float, height: int) -> RenderableType:
    """It fits the screen: with too many rows, those that need attention come first."""
    leftovers = report.cleanup[: max(height // 6, 1)]
    keys = _that_fit(report.resources, height - _MARGIN - len(leftovers))
    elapsed = duration(now - (report.started or now))
    doing = f"waiting for {report.waiting_for}" if report.waiting_for else tally(report)
    heading = joined(
        text(report.stack, "bold"), text(doing or "starting"), text(elapsed, "dim"), by=" · "
    )
    rows = [cells(key, report.resources[key], now) for key in keys]
    rows += [_leftover_cells(leftover, now) for leftover in leftovers]
    for line in rows:
        line[-1].no_wrap, line[-1].overflow = len(rows) * 3 > height, "ellipsis"
    hidden = len(report.resources) + len(report.cleanup) - len(rows)
    return Group(heading, grid(rows), *([text(f"  and {hidden} more", "dim")] if hidden else []))


def tally(report: Report) -> str:
    states = Counter(status.state for status in report.resources.values())
    return ", ".join(f"{number} {humanised(state)}" for state, number in states.most_common())


def humanised(state: str) -> str:
    return state.replace("_", " ")


def cells(key: str, status: ResourceStatus, now: float) -> list[Text]:
    symbol, style = _STYLES[status.state]
    spent = duration((status.finished or now) - status.started) if status.started else ""
    return [
        joined(text(symbol or _spinner(now), style), text(key, "bold")),
        text(humanised(status.state), style),
        text(spent, "dim"),
        joined(*map(text, details(status)), by="\n"),
    ]


def details(status: ResourceStatus) -> list[str]:
    if status.error:
        return [*shortfall(status), f"{humanised(status.error.class_)}: {status.error.message}"]
    if status.finished or status.state in STANDING:
        return [status.note]
    lines = [line for line in map(_doing, status.trying) if line]
    if status.waiting_for and not any(status.waiting_for in line for line in lines):
        lines.append(f"waiting for {status.waiting_for}")
    if failed := [each for each in status.attempts if each.outcome not in ("placed", "superseded")]:
        more = f" and {len(failed) - 1} more" if len(failed) > 1 else ""
        lines.append(
            f"after {humanised(failed[-1].outcome)}: {candidate(failed[-1].candidate)}{more}"
        )
    return lines or [status.note]


def shortfall(status: ResourceStatus) -> list[str]:
    """How many nodes a degraded pool still runs, which its error does not say."""
    return [status.note] if status.state == "degraded" and status.note else []


def changed_lines(before: Report, after: Report) -> Iterator[str]:
    """A line for each change between two reports."""
    if after.waiting_for and after.waiting_for != before.waiting_for:
        yield f"{after.stack}: waiting for {after.waiting_for}"
    for key, status in after.resources.items():
        old = before.resources.get(key, ResourceStatus(kind=status.kind))
        for attempt in status.attempts:
            if attempt not in old.attempts and attempt.outcome != "placed":
                parts = [key, humanised(attempt.outcome), candidate(attempt.candidate)]
                yield ": ".join(filter(None, [*parts, attempt.message]))
        if status.state != "pending" and (status.state, details(status)) != (
            old.state,
            details(old),
        ):
            said = "; ".join(details(status))
            state = "" if said.startswith(status.state) else humanised(status.state)
            yield ": ".join(filter(None, [key, state, said]))
    was, left = ({(x.key, x.name): x for x in report.cleanup} for report in (before, after))
    for (key, name), leftover in left.items():
        if leftover != was.get((key, name)):
            yield f"{key}: removing {removal(leftover)}"
    for key, name in sorted(was.keys() - left.keys()):
        yield f"{key}: removed {name}"


def removal(leftover: Leftover) -> str:
    what = f"{leftover.name} ({candidate(leftover.candidate)})".removesuffix(" ()")
    if leftover.error:
        return f"{what}: stuck: {leftover.error.message}"
    return f"{what}: waiting for {leftover.waiting_for}" if leftover.waiting_for else what


def _doing(operation: Operation) -> str:
    waiting = operation.waiting_for and f"waiting for {operation.waiting_for}"
    return ": ".join(filter(None, [candidate(operation.candidate), waiting]))


def _leftover_cells(leftover: Leftover, now: float) -> list[Text]:
    name = joined(text(_spinner(now), "magenta"), text(leftover.key, "dim"))
    return [name, text("clean-up", "magenta"), text(""), text(removal(leftover), "dim")]


def _spinner(now: float) -> str:
    return _SPINNER[int(now * 8) % len(_SPINNER)]


def _that_fit(statuses: dict[str, ResourceStatus], lines: int) -> list[str]:
    order = list(_STYLES)
    chosen = set()
    for key in sorted(statuses, key=lambda key: order.index(statuses[key].state)):
        lines -= len(details(statuses[key]))
        if lines < 0:
            break
        chosen.add(key)
    return [key for key in statuses if key in chosen]
