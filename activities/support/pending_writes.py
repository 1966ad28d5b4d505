"""Writes that got no answer, and may yet land although they were sent again or given up.

A stray create would bring back what has since been deleted, and a stray delete or update would undo
what came after it. So work on a thing does not end while a stray for it may be on its way.
"""

import contextlib
import time
from collections.abc import Iterator
from contextvars import ContextVar

from moorage.activities.support.recent import Recent
from moorage.model.errors import Unanswered

_READ_LAG = 3
"""Seconds for which a read may still show what was there before a write."""


class PendingWrites:
    """One worker's, by the address of the thing that the writes were for."""

    def __init__(self, lifetime: float) -> None:
        self._lifetime = lifetime
        self._unanswered = Recent[float](lifetime)
        self._latest = Recent[float](lifetime)
        self._repeated = Recent[float](lifetime)
        self._written = Recent[float](_READ_LAG)

    @contextlib.contextmanager
    def of(self, address: str) -> Iterator[None]:
        """Writes that are sent within this block are for that thing."""
        token = _SUBJECT.set((self, address))
        try:
            yield
        finally:
            _SUBJECT.reset(token)

    def time_left(self, address: str) -> float:
        """Until none that was sent again with success can land a second time."""
        return _until(self._repeated.get(address))

    def doubt_left(self, address: str) -> float:
        """Until none at all can land."""
        return _until(self._latest.get(address))

    def lag_left(self, address: str) -> float:
        """Until reads can be expected to show the last write."""
        return _until(self._written.get(address))

    def sent(self, address: str) -> None:
        self._written.put(address, time.monotonic() + _READ_LAG)

    def unanswered(self, address: str, call: str) -> None:
        until = time.monotonic() + self._lifetime
        self._unanswered.put((address, call), until)
        self._latest.put(address, until)

    def accepted(self, address: str, call: str) -> None:
        if until := self._unanswered.take((address, call)):
            self._repeated.put(address, max(until, self._repeated.get(address) or 0))


def _until(moment: float | None) -> float:
    return max(moment - time.monotonic(), 0) if moment else 0


_SUBJECT: ContextVar[tuple[PendingWrites, str] | None] = ContextVar("subject", default=None)


@contextlib.contextmanager
def tracking(write: str) -> Iterator[None]:
    """Held around one write to a cloud."""
    if (subject := _SUBJECT.get()) is None:
        yield
        return
    pending_writes, address = subject
    try:
        yield
    except Unanswered:
        pending_writes.unanswered(address, write)
        raise
    finally:
        pending_writes.sent(address)
    pending_writes.accepted(address, write)
