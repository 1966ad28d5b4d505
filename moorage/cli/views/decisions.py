"""What a stack's autoscalers last decided, and why."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from moorage.cli.views.format import duration, grid, joined, text
from moorage.model.autoscaling import Decision
from moorage.model.report import Report


def decisions_view(report: Report, now: float) -> Iterator[RenderableType]:
    for key, decisions in report.decisions.items():
        if decisions:
            rows = [_cells(decision, now) for decision in reversed(decisions)]
            yield text(f"Decisions of {key}", "bold")
            yield grid(rows, "when", "stable load", "panic load", "ready", "replicas", "why")


def _cells(decision: Decision, now: float) -> list[Text]:
    before, after = decision.before, decision.after
    why = joined(
        text(decision.reason or ("no decision" if after is None else "")),
        text("in panic" if decision.panicking and "panic" not in decision.reason else ""),
        text(f"{decision.count} times" if decision.count > 1 else "", "dim"),
        text(decision.problem, "yellow"),
        by=" · ",
    )
    return [
        text(f"{duration(now - decision.at)} ago", "dim"),
        *(_number(each) for each in (decision.stable, decision.panic, decision.ready)),
        _number(before) if after in (None, before) else text(f"{before} → {after}", "bold"),
        why,
    ]


def _number(number: float | None) -> Text:
    return text("unknown", "dim") if number is None else text(f"{round(number, 1):g}")
