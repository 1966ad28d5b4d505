"""`RateLimit`: spaces out all the workers' writes to a service that has throttled them."""

import contextlib

from temporalio import workflow

from moorage.decisions.pace import FORGET_AFTER
from moorage.handlers.rate_limit import RateLimitHandlers
from moorage.model.rate_limit import SharedRate
from moorage.workflows._temporal import now

_HISTORY_LIMIT = 2000


@workflow.defn(name="RateLimit")
class RateLimitWorkflow(RateLimitHandlers):
    @workflow.init
    def __init__(self, shared: SharedRate) -> None:
        super().__init__(shared)

    @workflow.run
    async def run(self, shared: SharedRate) -> None:
        while (left := self._last_asked + FORGET_AFTER - now()) > 0:
            if _is_long():
                workflow.continue_as_new(self._turns.to_pass_on(now()))
            with contextlib.suppress(TimeoutError):
                await workflow.wait_condition(
                    _is_long, timeout=left, timeout_summary="Until nobody asks any more"
                )


def _is_long() -> bool:
    return workflow.info().get_current_history_length() > _HISTORY_LIMIT
