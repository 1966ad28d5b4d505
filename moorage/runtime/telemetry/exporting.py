"""Setting up the OpenTelemetry SDK, which reads most of its variables by itself."""

import contextlib
import functools
import os
import pkgutil
import threading
import time
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

from opentelemetry import metrics, propagate, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from temporalio.client import Interceptor
from temporalio.contrib.opentelemetry import (
    OpenTelemetryInterceptor,
    ReplaySafeTracerProvider,
    create_tracer_provider,
)

from moorage.activities.providers.registry import secrets_in
from moorage.runtime.errors import Unavailable
from moorage.runtime.telemetry import exports
from moorage.runtime.telemetry.activities import ActivityTelemetry
from moorage.runtime.telemetry.keep import KeepTelemetry
from moorage.runtime.telemetry.workflows import WorkflowTelemetry

_FLUSH_SECONDS = 3
_BATCH_MILLISECONDS = 1000
"""A fifth of the SDK's default, as a worker that is killed loses what it has not sent."""
_TRANSPORTS = {"http/protobuf": "http", "grpc": "grpc"}
_EXPORTERS = {
    "TRACES": "trace_exporter:OTLPSpanExporter",
    "METRICS": "metric_exporter:OTLPMetricExporter",
}


@contextlib.contextmanager
def exporting(environ: Mapping[str, str], command: str | None) -> Iterator[list[Interceptor]]:
    providers = _providers()
    try:
        with _command_span(environ, command) if command else contextlib.nullcontext():
            # The SDK's own interceptor only carries the context from one process to the next.
            carrier = OpenTelemetryInterceptor(add_temporal_spans=False)
            activities = ActivityTelemetry(secrets_in(environ))
            yield [carrier, WorkflowTelemetry(), activities, KeepTelemetry()]
    finally:
        _flush(*providers)


@functools.cache
def _providers() -> tuple[ReplaySafeTracerProvider, MeterProvider]:
    """They are the process's own, so they follow its environment."""
    ours = Resource.create({"service.name": "moorage", "service.version": version("moorage")})
    resource = ours.merge(OTELResourceDetector().detect())
    tracing = create_tracer_provider(resource=resource, shutdown_on_exit=False)
    if exports(os.environ, "TRACES"):
        delay = None if os.environ.get("OTEL_BSP_SCHEDULE_DELAY") else _BATCH_MILLISECONDS
        tracing.add_span_processor(BatchSpanProcessor(_exporter("TRACES"), None, delay))
    wanted = exports(os.environ, "METRICS")
    readers = [PeriodicExportingMetricReader(_exporter("METRICS"))] if wanted else []
    metering = MeterProvider(readers, resource, shutdown_on_exit=False)
    trace.set_tracer_provider(tracing)
    metrics.set_meter_provider(metering)
    return tracing, metering


def _exporter(signal: str) -> Any:
    given = (os.environ.get(f"OTEL_EXPORTER_OTLP_{part}PROTOCOL") for part in (f"{signal}_", ""))
    protocol = next(filter(None, given), "http/protobuf")
    if protocol not in _TRANSPORTS:
        advice = f"set OTEL_EXPORTER_OTLP_PROTOCOL to {' or '.join(_TRANSPORTS)}"
        raise Unavailable(f"telemetry cannot be sent as `{protocol}`", advice)
    package = f"opentelemetry.exporter.otlp.proto.{_TRANSPORTS[protocol]}"
    return pkgutil.resolve_name(f"{package}.{_EXPORTERS[signal]}")()


def _command_span(environ: Mapping[str, str], name: str) -> contextlib.AbstractContextManager[Any]:
    given = {key: environ.get(key.upper(), "") for key in ("traceparent", "tracestate")}
    return trace.get_tracer("moorage").start_as_current_span(name, propagate.extract(given))


def _flush(*providers: ReplaySafeTracerProvider | MeterProvider) -> None:
    """The exporters retry for long, and a collector that is down must not hold up a command."""
    flushes = [threading.Thread(target=each.force_flush, daemon=True) for each in providers]
    deadline = time.monotonic() + _FLUSH_SECONDS
    for flush in flushes:
        flush.start()
    for flush in flushes:
        flush.join(max(deadline - time.monotonic(), 0))
