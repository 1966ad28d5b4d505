"""Keeping one worker's calls under a cloud's rate limits."""

import asyncio
import contextlib
import random
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar

from moorage.decisions.pace import Pace, seconds_until
from moorage.model.errors import CloudError
from moorage.model.rate_limit import Turn, TurnRequest

_SLOWEST_READS = 1
_SLOWEST_WRITES = 0.3
_FIRST_FLIGHT = 2
_LONGEST_HOLD = 0.25
"""Seconds that a call waits for others to be answered, so that one that hangs blocks nothing."""
_ALONE_FOR = 60
"""Seconds for which a lane keeps its own pace, once a request for a turn has gone unanswered."""

AskForTurn = Callable[[str, float, TurnRequest], Awaitable[Turn | None]]
"""Takes a lane's name and its own rate."""

SHARED_TURNS: ContextVar[AskForTurn | None] = ContextVar("shared_turns", default=None)
"""Set where the namespace's other workers use the same account."""


class Lane:
    """The calls that share one limit, sent in the order that they came.

    A burst goes out in flights that double, so that a few calls find the limit and not all.
    Once throttled, it takes turns with other workers' lanes that are `shared_as` the same name.
    """

    def __init__(self, *, write: bool, shared_as: str | None) -> None:
        self.pace = Pace(_SLOWEST_WRITES if write else _SLOWEST_READS, random.Random())
        self._shared_as, self._alone_until = shared_as, 0.0
        self._queue = asyncio.Lock()
        self._answered = asyncio.Event()
        self._flying, self._flight = 0, _FIRST_FLIGHT
        self._unreported = TurnRequest(worker=uuid.uuid4().hex[:8])

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Held around one request."""
        async with self._queue:
            await self._await_room()
            shared_turn = await self._await_shared_turn()
            while shared_turn is None and (early := self.pace.due - time.monotonic()) > 0:
                await asyncio.sleep(early)
            self.pace.sent(sent := time.monotonic())
        self._flying += 1
        try:
            yield
        except CloudError as error:
            if error.info.class_ == "throttled":
                self._note_throttled(sent, shared_turn)
            elif error.info.class_ != "transient":
                self._note_accepted(shared_turn)
            raise
        else:
            self._note_accepted(shared_turn)
        finally:
            self._flying -= 1
            self._answered.set()

    async def _await_room(self) -> None:
        if self._flying >= self._flight:
            await self._await_an_answer()
            self._flight = max(self._flight, self._flying + 2)

    async def _await_an_answer(self) -> None:
        self._answered.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_HOLD):
                await self._answered.wait()

    async def _await_shared_turn(self) -> float | None:
        """Gives the turn that it waited for, or None if the lane is to keep its own pace."""
        ask = SHARED_TURNS.get()
        if not (ask and self._shared_as) or time.monotonic() < self._alone_until:
            return None
        if self.pace.limited and self._flying:
            await self._await_an_answer()  # If it is throttled, the next turn must come later.
        self.pace.forget_if_idle(time.monotonic())
        if not self.pace.limited:
            return None
        request, self._unreported = self._unreported, TurnRequest(worker=self._unreported.worker)
        asked = time.time()
        if (turn := await ask(self._shared_as, self.pace.rate, request)) is None:
            self._alone_until = time.monotonic() + _ALONE_FOR
            return None
        await asyncio.sleep(seconds_until(turn, asked, time.time()))
        return turn.at

    def _note_accepted(self, shared_turn: float | None) -> None:
        self.pace.accepted(time.monotonic())
        if shared_turn is not None:
            self._unreported.accepted += 1

    def _note_throttled(self, sent: float, shared_turn: float | None) -> None:
        self.pace.throttled(sent, time.monotonic())
        self._flight = _FIRST_FLIGHT
        if shared_turn is not None:
            self._unreported.throttled = shared_turn


class Limiter:
    """The lanes of one connection: one worker, with one account or endpoint.

    Writes to a `cloud` are shared with other workers. Reads are too many to ask a turn for each.
    """

    def __init__(self, cloud: str | None = None) -> None:
        self._cloud = cloud
        self._lanes: dict[tuple[str, str, bool], Lane] = {}

    def lane(self, service: str, region: str, *, write: bool) -> Lane:
        if (service, region, write) not in self._lanes:
            name = f"{self._cloud}/{service}/{region}" if self._cloud and write else None
            self._lanes[service, region, write] = Lane(write=write, shared_as=name)
        return self._lanes[service, region, write]
