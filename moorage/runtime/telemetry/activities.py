"""Spans for waits and cloud calls, and the metrics of runs and calls."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from opentelemetry import metrics, trace
from temporalio import client, worker

from moorage.activities.support.calls import Call
from moorage.activities.support.probes import PROBE, Probe
from moorage.activities.support.secrets import Secrets
from moorage.model.errors import CloudError
from moorage.model.messages import ConvergeResult, ConvergeTask
from moorage.model.state import RunResult

_tracer = trace.get_tracer("moorage")
_meter = metrics.get_meter("moorage")

_time_to_ready = _meter.create_histogram(
    "moorage.time_to_ready",
    "s",
    "From the start of work on a resource until it is ready",
    explicit_bucket_boundaries_advisory=[5, 15, 60, 120, 300, 600, 1200, 3600, 14400, 86400],
)
_attempts = _meter.create_counter("moorage.attempts", "{attempt}", "Attempts at a candidate")
_calls = _meter.create_counter("moorage.cloud.calls", "{call}", "Requests to a cloud")
_throttles = _meter.create_counter("moorage.cloud.throttles", "{call}", "Throttled requests")
_call_duration = _meter.create_histogram(
    "moorage.cloud.call.duration",
    "s",
    "How long a request to a cloud took",
    explicit_bucket_boundaries_advisory=[0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20],
)


class ActivityTelemetry(client.Interceptor, worker.Interceptor):
    def __init__(self, secrets: Secrets) -> None:
        self._probe = _Probe(secrets)

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Inbound(next, self._probe)


class _Inbound(worker.ActivityInboundInterceptor):
    def __init__(self, next: worker.ActivityInboundInterceptor, probe: Probe) -> None:
        super().__init__(next)
        self._probe = probe

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        PROBE.set(self._probe)  # Each activity runs in a task, and so a context, of its own.
        task = next(iter(input.args), None)
        result = await super().execute_activity(input)
        if isinstance(task, RunResult):
            _time_resources(task)
        elif isinstance(task, ConvergeTask) and (outcome := _outcome(result)):
            _count_attempt(task, outcome)
        return result


class _Probe(Probe):
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    @contextlib.contextmanager
    def call(self, call: Call) -> Iterator[None]:
        about = {"rpc.service": call.service, "rpc.method": call.name, "cloud.region": call.region}
        span = _tracer.start_span(f"{call.service} {call.name}", None, trace.SpanKind.CLIENT, about)
        began, outcome = time.monotonic(), "interrupted"
        try:
            yield
            outcome = "ok"
        except CloudError as error:
            outcome = error.info.class_
            if outcome != "not_found":  # That is how a cloud says "not made yet".
                span.set_status(trace.StatusCode.ERROR, self._secrets.hide(error.info.message))
            raise
        finally:
            span.set_attributes({"moorage.outcome": outcome, "moorage.write": call.write})
            span.end()
            _calls.add(1, about | {"moorage.outcome": outcome})
            _call_duration.record(time.monotonic() - began, about)
            if outcome == "throttled":
                _throttles.add(1, about)

    def wait(self, reason: str, waiting_for: str) -> Callable[[], None]:
        attributes = {"moorage.waiting_for": self._secrets.hide(waiting_for)}
        return _tracer.start_span(f"wait {reason}", attributes=attributes).end


def _outcome(result: ConvergeResult) -> str | None:
    if result.stopped:
        return "abandoned"
    if result.error:
        return result.error.class_
    return None if result.stalled else "placed"


def _count_attempt(task: ConvergeTask, outcome: str) -> None:
    if task.mode != "keep":
        about = {"moorage.kind": task.ref.kind, "moorage.market": task.capacity_pool}
        _attempts.add(1, about | {"moorage.outcome": outcome})


def _time_resources(result: RunResult) -> None:
    plan = result.report.plan
    for step in plan.pending if plan else []:
        status = result.report.resources.get(step.key)
        if status and status.state == "ready" and status.started and status.finished:
            about = {"moorage.kind": status.kind, "moorage.action": step.action}
            _time_to_ready.record(status.finished - status.started, about)
