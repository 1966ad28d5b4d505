"""Exit statuses."""

from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    NO_CAPACITY = 3
    PENDING = 4
    INTERRUPTED = 130


BY_OUTCOME: dict[str | None, Exit] = {
    None: Exit.DONE,  # Detached.
    "ready": Exit.DONE,
    "deleted": Exit.DONE,
    "failed": Exit.FAILED,
    "cancelled": Exit.FAILED,
    "no_capacity": Exit.NO_CAPACITY,
    "degraded": Exit.NO_CAPACITY,
    "needs_approval": Exit.PENDING,
}


class BadInput(Exception):
    """A mistake in the command itself. Nothing was started."""

    def __init__(self, message: str, advice: str | None = None) -> None:
        super().__init__(message)
        self.advice = advice
