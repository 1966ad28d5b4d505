"""Writes that got no answer, and may yet land.

A late create would bring back what has since been deleted, and a late delete or update would undo
what came after it. So work on a resource does not end while such a write may be on its way.
"""

import contextlib
import time
from collections.abc import Iterator
from contextvars import ContextVar

from moorage.activities.support.recent import recent
from moorage.model.errors import Unanswered

_READ_LAG = 3
"""Seconds for which a read may still show what was there before a write."""


class PendingWrites:
    """One worker's unacknowledged writes, keyed by the address of their resource."""

    def __init__(self, lifetime: float) -> None:
        self._lifetime = lifetime
        self._unanswered = recent(lifetime)
        self._latest = recent(lifetime)
        self._repeated = recent(lifetime)
        self._written = recent(_READ_LAG)

    @contextlib.contextmanager
    def of(self, address: str) -> Iterator[None]:
        """Writes that are sent within this block are for that resource."""
        token = _SUBJECT.set((self, address))
        try:
            yield
        finally:
            _SUBJECT.reset(token)

    def until_no_duplicate(self, address: str) -> float:
        """Seconds until no write that was sent twice can land a second time."""
        return _until(self._repeated.get(address))

    def until_none_lands(self, address: str) -> float:
        return _until(self._latest.get(address))

    def until_visible(self, address: str) -> float:
        """Seconds until reads can be expected to show the last write."""
        return _until(self._written.get(address))

    def sent(self, address: str) -> None:
        self._written[address] = time.monotonic() + _READ_LAG

    def unanswered(self, address: str, call: str) -> None:
        until = time.monotonic() + self._lifetime
        if (address, call) in self._unanswered:  # It was sent twice, so either copy may still land.
            self._repeated[address] = until
        self._unanswered[address, call] = self._latest[address] = until

    def accepted(self, address: str, call: str) -> None:
        if until := self._unanswered.pop((address, call), None):
            self._repeated[address] = max(until, self._repeated.get(address, 0))


def _until(moment: float | None) -> float:
    return max(moment - time.monotonic(), 0) if moment else 0


_SUBJECT: ContextVar[tuple[PendingWrites, str] | None] = ContextVar("subject", default=None)


@contextlib.contextmanager
def tracking(write: str) -> Iterator[None]:
    """Held around one write to a cloud."""
    if (subject := _SUBJECT.get()) is None:
        yield
        return
    pending, address = subject
    try:
        yield
    except Unanswered:
        pending.unanswered(address, write)
        raise
    finally:
        pending.sent(address)
    pending.accepted(address, write)
