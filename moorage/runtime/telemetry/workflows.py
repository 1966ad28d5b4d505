"""Spans for workflows and their activities.

An activity's span belongs to the workflow that awaits it, not to the worker that runs it. Replay
gives it the same id on any worker, so what a killed worker did still has a parent in the trace.
"""

from functools import partial
from typing import Any

from opentelemetry import trace
from temporalio import client, worker, workflow

from moorage.handlers.failure import FAILING, RunFailed
from moorage.model.children import ResourceTask
from moorage.model.errors import ErrorInfo
from moorage.model.messages import ConvergeResult, ConvergeTask
from moorage.model.report import Report

_LONG_LIVED = ("Record", "Stockouts", "RateLimit")
"""These workflows serve many runs, so they are part of no trace."""
_STATE_SIGNALS = ("update_state", "release_lease")
"""The signals by which a run tells its record what to clean up."""

_tracer = trace.get_tracer("moorage")


class WorkflowTelemetry(client.Interceptor, worker.Interceptor):
    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return _Inbound


class _Inbound(worker.WorkflowInboundInterceptor):
    last_sender: trace.Span = trace.INVALID_SPAN
    """The span of the last run that sent one of those signals. A clean-up joins its trace."""

    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        super().init(_Outbound(outbound, self))

    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
        info = workflow.info()
        if info.workflow_type in _LONG_LIVED:
            with trace.use_span(trace.INVALID_SPAN):
                return await super().execute_workflow(input)
        attributes = {"temporal.workflow_id": info.workflow_id, **_about(*input.args[:1])}
        with _tracer.start_as_current_span(info.workflow_type, attributes=attributes) as span:
            try:
                result = await super().execute_workflow(input)
            except RunFailed as failed:
                _conclude(span, failed.report)
                raise
            _conclude(span, result)
            return result

    async def handle_signal(self, input: worker.HandleSignalInput) -> None:
        if input.signal in _STATE_SIGNALS:
            self.last_sender = trace.get_current_span()
        await super().handle_signal(input)


class _Outbound(worker.WorkflowOutboundInterceptor):
    def __init__(self, next: worker.WorkflowOutboundInterceptor, inbound: _Inbound) -> None:
        super().__init__(next)
        self._inbound = inbound

    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        if workflow.info().workflow_type in _LONG_LIVED:
            return super().start_activity(input)
        attributes = {"moorage.summary": input.summary or "", **_about(*input.args[:1])}
        span = _tracer.start_span(input.activity, attributes=attributes)
        with trace.use_span(span):
            handle = super().start_activity(input)
        handle.add_done_callback(partial(_end, span))
        return handle

    async def start_child_workflow(
        self, input: worker.StartChildWorkflowInput
    ) -> workflow.ChildWorkflowHandle[Any, Any]:
        cleaning = input.workflow == "CleanUp"
        with trace.use_span(self._inbound.last_sender if cleaning else trace.get_current_span()):
            return await super().start_child_workflow(input)


def _end(span: trace.Span, handle: workflow.ActivityHandle[Any]) -> None:
    if handle.cancelled() or handle.exception():
        span.set_attribute("moorage.outcome", "interrupted")
    else:
        _conclude(span, handle.result())
    span.end()


def _about(task: object = None) -> dict[str, str]:
    if not isinstance(task, ConvergeTask | ResourceTask):
        return {}
    resource = task.resource
    about = {"stack": resource.stack, "key": resource.node.key, "kind": resource.node.kind}
    if isinstance(task, ConvergeTask):
        about |= {
            f"candidate.{name}": str(value) for name, value in task.ref.candidate.as_json().items()
        }
    return {f"moorage.{name}": value for name, value in about.items()}


def _conclude(span: trace.Span, result: object) -> None:
    if isinstance(result, Report):
        span.set_attributes({"moorage.stack": result.stack, "moorage.outcome": str(result.outcome)})
        if result.outcome in FAILING:
            span.set_status(trace.StatusCode.ERROR, result.outcome)
    elif isinstance(error := getattr(result, "error", None), ErrorInfo):
        span.set_attribute("moorage.outcome", error.class_)
        span.set_status(trace.StatusCode.ERROR, error.message)
    elif isinstance(result, ConvergeResult):
        span.set_attribute("moorage.outcome", _outcome(result))


def _outcome(result: ConvergeResult) -> str:
    return "interrupted" if result.stopped else "stalled" if result.stalled else "ready"
