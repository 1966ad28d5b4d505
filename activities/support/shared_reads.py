"""Shares reads among a worker's pollers, so that calls grow with regions and not with resources."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")

_REST_PER_SHARER = 0.03
_LONGEST_REST = 3


@dataclass
class _Round(Generic[T]):
    due: float
    answer: "asyncio.Future[T]"
    sharers: int = 0
    hurry: asyncio.Event = field(default_factory=asyncio.Event)
    task: "asyncio.Task[None] | None" = None


class SharedListing(Generic[T]):
    """Merges reads without ever serving an old one.

    Each caller gets the answer of a read that starts after its request, and within its `within`.
    All callers waiting by then share that answer. After a widely shared read there is a short
    pause, which may exceed `within`; otherwise each new caller would start a read of its own.
    """

    def __init__(self) -> None:
        self._rounds: dict[Hashable, _Round[T]] = {}
        self._reading: dict[Hashable, asyncio.Lock] = {}

    async def next(self, key: Hashable, read: Callable[[], Awaitable[T]], within: float = 0) -> T:
        loop = asyncio.get_running_loop()
        due = loop.time() + within
        round_ = self._rounds.get(key)
        if round_ is None:
            round_ = self._rounds[key] = _Round(due, loop.create_future())
            round_.task = asyncio.create_task(self._serve(key, round_, read))
        else:
            round_.sharers += 1
        if due < round_.due:
            round_.due = due
            round_.hurry.set()
        return await asyncio.shield(round_.answer)

    async def _serve(
        self, key: Hashable, round_: _Round[T], read: Callable[[], Awaitable[T]]
    ) -> None:
        while round_.due > asyncio.get_running_loop().time():
            round_.hurry.clear()
            try:
                async with asyncio.timeout_at(round_.due):
                    await round_.hurry.wait()
            except TimeoutError:
                break
        # Callers that arrive during a slow read join the next round.
        async with self._reading.setdefault(key, asyncio.Lock()):
            del self._rounds[key]
            try:
                round_.answer.set_result(await read())
            except Exception as error:
                round_.answer.set_exception(error)
                round_.answer.exception()  # Every waiter may have left by now.
            await asyncio.sleep(min(round_.sharers * _REST_PER_SHARER, _LONGEST_REST))
