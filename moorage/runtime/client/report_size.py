"""Keeping a report to a size that Temporal stores, however much the cloud had to say.

Each resource's own workflow keeps its status in full, and the web UI shows it there.
"""

import zlib
from typing import Any

from pydantic_core import to_json

from moorage.activities.support.truncation import truncated_drift
from moorage.model.excerpts import excerpt
from moorage.model.report import Report, ResourceStatus
from moorage.model.state import RunResult, StackState, StateUpdate
from moorage.stackfile import bounds

_ATTEMPT_BYTES = 150
"""About what an attempt takes besides its message."""
_ABRIDGED = "this report is too large to show in full; this resource's workflow has the rest"


def storable(value: Any) -> Any:
    """A copy with its report abridged, if it holds one that is over the bounds."""
    if isinstance(value, RunResult) and value.drift:
        value = value.model_copy(update={"drift": truncated_drift(value.drift)})
    if isinstance(value, RunResult | StackState | StateUpdate) and value.report:
        return value.model_copy(update={"report": storable(value.report)})
    if isinstance(value, Report) and not _fits(list(value.resources.values())):
        share = bounds.ROWS_PACKED_BYTES // len(value.resources)
        statuses = {key: _abridged(status, share) for key, status in value.resources.items()}
        return value.model_copy(update={"resources": statuses})
    return value


def _fits(statuses: list[ResourceStatus]) -> bool:
    size = sum(map(_size, statuses))
    if size <= bounds.ROWS_PACKED_BYTES:
        return True
    return size <= bounds.ROWS_BYTES and (
        len(zlib.compress(to_json(statuses), 1)) <= bounds.ROWS_PACKED_BYTES
    )


def _size(status: ResourceStatus) -> int:
    """The size of the fields that grow with the cloud's messages."""
    texts = [
        status.waiting_for,
        status.note,
        *status.warnings,
        *(each.waiting_for for each in status.trying),
    ]
    texts += [text for each in status.attempts for text in (each.message, each.advice or "")]
    texts += [status.error.message, status.error.advice or ""] if status.error else []
    return sum(map(len, texts)) + _ATTEMPT_BYTES * len(status.attempts)


def _abridged(status: ResourceStatus, share: int) -> ResourceStatus:
    """The error gets the most room, and then the latest attempts."""
    if _size(status) <= share:
        return status
    line = min(share // 4, 300)
    lines = share // 4 // line
    short: dict[str, Any] = {
        "waiting_for": excerpt(status.waiting_for, line),
        "note": excerpt(status.note, line),
        "trying": [_cut(each, line // 2, "waiting_for") for each in status.trying],
        "attempts": [
            _cut(each, line // 2, "message", "advice") for each in status.attempts[-lines:]
        ],
        "error": status.error and _cut(status.error, share // 2, "message", "advice"),
    }
    warnings = [excerpt(each, line) for each in status.warnings if each != _ABRIDGED]
    return status.model_copy(update={**short, "warnings": [*warnings[: 2 * lines], _ABRIDGED]})


def _cut(model: Any, most: int, *fields: str) -> Any:
    texts = {field: text for field in fields if (text := getattr(model, field))}
    return model.model_copy(update={field: excerpt(text, most) for field, text in texts.items()})
