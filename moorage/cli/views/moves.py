"""What `keep` has moved, and what it has on trial."""

from collections.abc import Iterator

from rich.console import RenderableType

from moorage.cli.views.format import candidate, duration, grid, text
from moorage.model.report import Report, Trial

_MOVES_SHOWN = 10
_REASONS = {"heal": "healed", "return": "returned"}


def moves_view(report: Report, now: float) -> Iterator[RenderableType]:
    if report.moves:
        yield text("Moves", "bold")
        yield grid(
            [
                text(move.key, "bold"),
                text(_REASONS[move.reason], "green"),
                text(f"{duration(now - move.at)} ago", "dim"),
                text(f"{candidate(move.before)} → {candidate(move.after)}"),
            ]
            for move in report.moves[-_MOVES_SHOWN:]
        )
    if (earlier := len(report.moves) - _MOVES_SHOWN) > 0:
        yield text(f"  and {earlier} earlier, which --json lists", "dim")


def trials_view(report: Report, now: float) -> Iterator[RenderableType]:
    if report.trials:
        yield text("On trial", "bold")
        yield grid(
            [
                text(trial.key, "bold"),
                text(f"{trial.name} ({candidate(trial.candidate)}): {_prospect(trial, now)}"),
            ]
            for trial in report.trials
        )


def _prospect(trial: Trial, now: float) -> str:
    if trial.ends is None:
        return "its trial has failed, and it is to be deleted"
    if trial.ends <= now:
        return "it is due to take over"
    return f"it takes over in {duration(trial.ends - now)}, if it keeps its nodes"
