"""A run in progress: a row for each resource."""

from collections import Counter
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from moorage.cli.views.format import candidate, duration, grid, joined, text
from moorage.model.report import Leftover, Operation, Report, ResourceStatus

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_LOOKS = {  # In order of the claim to a place on a crowded screen.
    "failed": ("✗", "red"),
    "no_capacity": ("✗", "yellow"),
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
    for row in rows:
        row[-1].no_wrap, row[-1].overflow = len(rows) * 3 > height, "ellipsis"
    hidden = len(report.resources) + len(report.cleanup) - len(rows)
    return Group(heading, grid(rows), *([text(f"  and {hidden} more", "dim")] if hidden else []))


def tally(report: Report) -> str:
    states = Counter(row.state for row in report.resources.values())
    return ", ".join(f"{number} {spoken(state)}" for state, number in states.most_common())


def spoken(state: str) -> str:
    return state.replace("_", " ")


def cells(key: str, row: ResourceStatus, now: float) -> list[Text]:
    symbol, style = _LOOKS[row.state]
    spent = duration((row.finished or now) - row.started) if row.started else ""
    return [
        joined(text(symbol or _spinner(now), style), text(key, "bold")),
        text(spoken(row.state), style),
        text(spent, "dim"),
        joined(*map(text, details(row)), by="\n"),
    ]


def details(row: ResourceStatus) -> list[str]:
    if row.error:
        return [f"{spoken(row.error.class_)}: {row.error.message}"]
    if row.finished or row.state == "ready":
        return [row.note]
    lines = [line for line in map(_doing, row.trying) if line]
    if row.waiting_for and not any(row.waiting_for in line for line in lines):
        lines.append(f"waiting for {row.waiting_for}")
    if failed := [each for each in row.attempts if each.outcome not in ("placed", "superseded")]:
        more = f" and {len(failed) - 1} more" if len(failed) > 1 else ""
        lines.append(f"after {spoken(failed[-1].outcome)}: {candidate(failed[-1].candidate)}{more}")
    return lines or [row.note]


def news(before: Report, after: Report) -> Iterator[str]:
    """A line for each thing that has changed."""
    if after.waiting_for and after.waiting_for != before.waiting_for:
        yield f"{after.stack}: waiting for {after.waiting_for}"
    for key, row in after.resources.items():
        old = before.resources.get(key, ResourceStatus(kind=row.kind))
        for attempt in row.attempts:
            if attempt not in old.attempts and attempt.outcome != "placed":
                parts = [key, spoken(attempt.outcome), candidate(attempt.candidate)]
                yield ": ".join(filter(None, [*parts, attempt.message]))
        if row.state != "pending" and (row.state, details(row)) != (old.state, details(old)):
            said = "; ".join(details(row))
            state = "" if said.startswith(row.state) else spoken(row.state)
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


def _doing(activity: Operation) -> str:
    waiting = activity.waiting_for and f"waiting for {activity.waiting_for}"
    return ": ".join(filter(None, [candidate(activity.candidate), waiting]))


def _leftover_cells(leftover: Leftover, now: float) -> list[Text]:
    name = joined(text(_spinner(now), "magenta"), text(leftover.key, "dim"))
    return [name, text("clean-up", "magenta"), text(""), text(removal(leftover), "dim")]


def _spinner(now: float) -> str:
    return _SPINNER[int(now * 8) % len(_SPINNER)]


def _that_fit(rows: dict[str, ResourceStatus], lines: int) -> list[str]:
    order = list(_LOOKS)
    chosen = set()
    for key in sorted(rows, key=lambda key: order.index(rows[key].state)):
        lines -= len(details(rows[key]))
        if lines < 0:
            break
        chosen.add(key)
    return [key for key in rows if key in chosen]
