"""The messages of a `RateLimit` workflow."""

from temporalio import workflow

from moorage.decisions.pace import Turns
from moorage.model.rate_limit import SharedRate, Turn, TurnRequest


class RateLimitHandlers:
    def __init__(self, shared: SharedRate) -> None:
        self._turns = Turns(shared, workflow.time(), workflow.random())
        self._last_asked = workflow.time()

    @workflow.signal
    def ask_for_turn(self, request: TurnRequest) -> None:
        self._last_asked = workflow.time()
        self._turns.give(request, self._last_asked)

    @workflow.query
    def turn(self, worker: str) -> Turn | None:
        at = self._turns.given.get(worker)
        return None if at is None else Turn(at=at, answered=workflow.time())
