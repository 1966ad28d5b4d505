"""Putting code of our own between Temporal's core and each workflow that a worker runs."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from temporalio.bridge.proto.workflow_activation import WorkflowActivation
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.worker import WorkflowInstance, WorkflowInstanceDetails, WorkflowRunner
from temporalio.workflow import Info


class WrappedInstance(WorkflowInstance):
    def __init__(self, inner: WorkflowInstance) -> None:
        self._inner = inner

    def activate(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
        return self._inner.activate(act)

    def get_serialization_context(self, command_info: Any) -> None:
        """Our codecs use none, and the SDK would ask for one for every payload."""
        return

    def get_external_store_context(self, command_info: Any) -> Any:
        return self._inner.get_external_store_context(command_info)

    def get_info(self) -> Info:
        return self._inner.get_info()

    def get_thread_id(self) -> int | None:
        return self._inner.get_thread_id()


class InterruptibleInstance(WrappedInstance):
    """Names its thread only while it runs, as the SDK interrupts that thread on a deadlock.

    Unsandboxed, it would name the last one, so a stall in a wrapper would end an idle thread.
    """

    _thread: int | None = None

    def activate(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
        self._thread = threading.get_ident()
        try:
            return super().activate(act)
        finally:
            self._thread = None

    def get_thread_id(self) -> int | None:
        return self._thread


class WrappingRunner(WorkflowRunner):
    def __init__(
        self, inner: WorkflowRunner, wrap: Callable[[WorkflowInstance], WorkflowInstance]
    ) -> None:
        self._inner, self._wrap = inner, wrap

    def prepare_workflow(self, defn: Any) -> None:
        self._inner.prepare_workflow(defn)

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        return self._wrap(self._inner.create_instance(det))

    def set_worker_level_failure_exception_types(
        self, types: Sequence[type[BaseException]]
    ) -> None:
        self._inner.set_worker_level_failure_exception_types(types)
