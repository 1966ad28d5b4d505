"""Task queues and workflow ids."""

from moorage.model.resource import ResourceRef

TASK_QUEUE = "moorage"
SEARCH_ATTRIBUTES = ("MoorageStack", "MoorageKind", "MoorageState")
STOCKOUTS_ID = "moorage:stockouts"
FORMAT = 2
"""The version of workflow code and state, in every workflow's memo: moorage/runtime/README.md."""
SUPERSEDED = "superseded by a later run"
"""The reason given for a cancel that nobody asked for, and that therefore deletes nothing."""


def memo(stack: str | None = None) -> dict[str, object]:
    return {"format": FORMAT, **({"stack": stack} if stack else {})}


def stack_queue(stack: str) -> str:
    """Where an embedded command works, so that it does no other stack's work."""
    return f"{TASK_QUEUE}/{stack}"


def record_id(stack: str) -> str:
    return f"{stack}:record"


def rate_limit_id(lane: str) -> str:
    return f"moorage:rate-limit:{lane}"


def reconcile_id(stack: str, timer: str) -> str:
    return f"{stack}/{timer}"


def clean_up_id(stack: str, leftover: ResourceRef, times_spared: int = 0) -> str:
    """A leftover that was once spared gets a new id, as its last clean-up may still be open."""
    suffix = f"-{times_spared}" if times_spared else ""
    return f"{stack}/{leftover.key}/clean-up/{leftover.id}{suffix}"
