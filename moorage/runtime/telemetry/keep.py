"""The metrics of `keep`: which resources are degraded, and how often they move."""

from collections.abc import Iterator
from typing import Any

from opentelemetry import metrics
from temporalio import client, worker, workflow

from moorage.activities.health import await_health_change
from moorage.handlers.state import StateHandlers
from moorage.model.keep import Watched

_watches: dict[object, list[Watched]] = {}
"""The input of each health watch that this process runs now.

A watch ends when a pool's health changes, and Temporal hands a dead worker's watch to the next.
So these are up to date with no state of their own.
"""


def _observe_degraded(options: metrics.CallbackOptions) -> Iterator[metrics.Observation]:
    """A key can be watched twice, as when it has a second pool on trial."""
    degraded: dict[tuple[str, str, str], bool] = {}
    for watch in list(_watches.values()):  # The exporter's thread calls this.
        for each in watch:
            resource = each.resource.stack, each.ref.key, each.ref.kind
            degraded[resource] = degraded.get(resource) or each.health.condition != "whole"
    for (stack, key, kind), is_degraded in degraded.items():
        about = {"moorage.stack": stack, "moorage.key": key, "moorage.kind": kind}
        yield metrics.Observation(int(is_degraded), about)


_meter = metrics.get_meter("moorage")
_meter.create_observable_gauge(
    "moorage.degraded", [_observe_degraded], "{resource}", "1 while a pool is short of nodes"
)
_moves = _meter.create_counter("moorage.moves", "{move}", "Moves to another candidate")


class KeepTelemetry(client.Interceptor, worker.Interceptor):
    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _WatchTracker(next)

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return _MoveCounter


class _WatchTracker(worker.ActivityInboundInterceptor):
    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        if input.fn is await_health_change:
            _watches[self] = input.args[0]
        try:
            return await super().execute_activity(input)
        finally:
            _watches.pop(self, None)


class _MoveCounter(worker.WorkflowInboundInterceptor):
    async def handle_signal(self, input: worker.HandleSignalInput) -> None:
        record = workflow.instance()
        if not isinstance(record, StateHandlers) or workflow.unsafe.is_replaying():
            await super().handle_signal(input)
            return
        state = record.state()
        before = list(state.moves)
        await super().handle_signal(input)
        if state.moves != before:
            for move in (each for each in state.moves if each not in before):
                about = {"moorage.stack": state.record.stack, "moorage.key": move.key}
                _moves.add(1, about | {"moorage.reason": move.reason})
