"""OpenTelemetry. The rest of this package is imported only if the `OTEL_*` variables ask for it."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from temporalio.client import Interceptor


def exports(environ: Mapping[str, str], signal: str) -> bool:
    """Whether `TRACES` or `METRICS` are to be sent."""
    if environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return False
    if exporters := environ.get(f"OTEL_{signal}_EXPORTER"):
        return "otlp" in exporters.split(",")
    return any(environ.get(f"OTEL_EXPORTER_OTLP_{part}ENDPOINT") for part in ("", f"{signal}_"))


@contextlib.contextmanager
def recording(environ: Mapping[str, str], command: str | None) -> Iterator[list["Interceptor"]]:
    """Gives the interceptors for a Temporal client, whose workers then use them too.

    With `command`, the block is a span of that name. What is pending is sent on the way out.
    """
    if not (exports(environ, "TRACES") or exports(environ, "METRICS")):
        yield []
        return
    from moorage.runtime.telemetry.exporting import exporting

    with exporting(environ, command) as interceptors:
        yield interceptors


def current_ids() -> dict[str, str]:
    """The trace and the span that this code runs in, if any."""
    trace = sys.modules.get("opentelemetry.trace")
    if trace and (span := trace.get_current_span().get_span_context()).is_valid:
        return {"trace_id": f"{span.trace_id:032x}", "span_id": f"{span.span_id:016x}"}
    return {}
