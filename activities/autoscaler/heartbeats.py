"""Makes up for the long gaps between an autoscaler's heartbeats on a shared cluster."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from temporalio.client import WorkflowExecutionStatus, WorkflowHandle
from temporalio.service import RPCError

from moorage.activities.state.recovery import status_of
from moorage.autoscale.settings import Settings
from moorage.autoscale.state import State
from moorage.model.autoscaling import Decision
from moorage.model.errors import CloudError

_ANSWER_WITHIN = 5


class SparseHeartbeats:
    def __init__(self, workflow: WorkflowHandle[Any, Any], send: Callable[[], None]) -> None:
        self._workflow, self._send = workflow, send
        self._sent: tuple[object, ...] = ()

    def send_if_changed(self, decision: Decision) -> None:
        """A new reason alone can wait, as a noisy load changes it at every step."""
        counts = decision.ready, decision.before, decision.after
        if (news := (*counts, decision.panicking, bool(decision.problem))) != self._sent:
            self._sent = news
            self._send()

    async def require_running(self) -> None:
        """A workflow that was ended from outside leaves its claim, and only a heartbeat would tell.

        Scaling goes on while Temporal is down.
        """
        with contextlib.suppress(RPCError, TimeoutError):
            async with asyncio.timeout(_ANSWER_WITHIN):
                if await status_of(self._workflow) != WorkflowExecutionStatus.RUNNING:
                    raise CloudError("conflict", "the autoscaler was stopped")


def resumed(settings: Settings, state: State, *, now: float, replicas: int) -> State:
    """The checkpoint may have missed a peak, so every replica counts as needed just now."""
    state = replace(state.raised_to(replicas, now), peaks=((now, replicas),))
    if settings.policy == "knative":
        return replace(state, panicked_at=now, panic_peak=replicas)
    return state
