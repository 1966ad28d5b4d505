"""Keeping a query from spoiling a workflow's history.

A query that has waited for a worker brings the whole history, with any events that no workflow
task has had yet. The SDK (1.38) applies those at the last task's time, caches the result, and sends
its commands with the next task. A replay then does otherwise, and the workflow is stuck for good.
So a workflow that has run ahead of its history for a query is evicted from the cache.
"""

from collections.abc import Callable

from temporalio.bridge.proto.workflow_activation import WorkflowActivation
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.worker import WorkflowInstance

from moorage.runtime.runners import WrappedInstance

_WITHOUT_A_TASK = "legacy_query"
"""The id of a query that came with no workflow task."""


class EvictedIfAhead(WrappedInstance):
    def __init__(self, inner: WorkflowInstance, drop_from_cache: Callable[[str], None]) -> None:
        super().__init__(inner)
        self._drop_from_cache = drop_from_cache
        self._time = 0
        self._ahead_at: int | None = None
        """The history's length when it last replayed something that may have had no task."""

    def activate(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
        done = self._inner.activate(act)
        queries = [
            job.query_workflow.query_id for job in act.jobs if job.HasField("query_workflow")
        ]
        if not queries:
            # A task has a time of its own, and its commands are followed by their events.
            time, before = act.timestamp.ToNanoseconds(), self._time
            if act.is_replaying and (done.successful.commands or time == before):
                self._ahead_at = act.history_length
            self._time = time
        elif _WITHOUT_A_TASK in queries and act.history_length == self._ahead_at:
            self._drop_from_cache(act.run_id)
        return done
