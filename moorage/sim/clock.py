"""Simulated time. Nothing runs in the background: due events run on the next access."""

import heapq
import itertools
import time
from collections.abc import Callable


class Clock:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self.started = time.time()
        self.now = self.started
        """Seconds since the epoch. Inside a scheduled event, the moment that it was due."""
        self._offset = self.started - time.monotonic()
        self._on_change = on_change
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()
        self._attempts: list[Callable[[], bool]] = []

    @property
    def elapsed(self) -> float:
        return self.now - self.started

    def after(self, seconds: float, event: Callable[[], object]) -> None:
        heapq.heappush(self._events, (self.now + seconds, next(self._order), event))

    def wake(self, seconds: float) -> None:
        """Run the `keep_trying` callbacks at that simulated time, even if no call arrives then."""
        self.after(seconds, lambda: None)

    def keep_trying(self, attempt: Callable[[], bool]) -> None:
        """Call `attempt` whenever time moves, until it returns True. For awaiting stock."""
        self._attempts.append(attempt)

    def skip(self, seconds: float) -> None:
        self._offset += seconds
        self.catch_up()

    def catch_up(self) -> None:
        present = time.monotonic() + self._offset
        self._try_again()
        while self._events and self._events[0][0] <= present:
            self.now, _, event = heapq.heappop(self._events)
            self._try_again()
            event()
            self._on_change()
            self._try_again()
        self.now = present
        self._try_again()

    def _try_again(self) -> None:
        if self._attempts:
            attempts, self._attempts = self._attempts, []
            self._attempts[:0] = [attempt for attempt in attempts if not attempt()]
            self._on_change()
