"""Task queues and workflow ids."""

from moorage.contracts.things import Handle

TASK_QUEUE = "moorage"
SEARCH_ATTRIBUTES = ("MoorageStack", "MoorageKind", "MoorageState")
STOCKOUTS_ID = "moorage:stockouts"


def stack_queue(stack: str) -> str:
    """Where an embedded command works, so that it does no other stack's work."""
    return f"{TASK_QUEUE}/{stack}"


def record_id(stack: str) -> str:
    return f"{stack}:record"


def clean_up_id(stack: str, loser: Handle) -> str:
    return f"{stack}/{loser.key}/clean-up/{loser.id}"
