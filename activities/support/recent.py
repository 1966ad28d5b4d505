"""What this worker has just written, for as long as the cloud may not show it."""

import time
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """Only ever saves a call or a wasted write: losing it is harmless."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._entries: dict[Hashable, tuple[float, T]] = {}

    def put(self, key: Hashable, value: T) -> None:
        now = time.monotonic()
        self._entries = {k: entry for k, entry in self._entries.items() if entry[0] > now}
        self._entries[key] = (now + self._seconds, value)

    def get(self, key: Hashable) -> T | None:
        entry = self._entries.get(key)
        return entry[1] if entry and entry[0] > time.monotonic() else None

    def take(self, key: Hashable) -> T | None:
        value = self.get(key)
        self._entries.pop(key, None)
        return value
