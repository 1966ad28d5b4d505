"""The metrics that say how busy each model server is, and reading them from a page."""

from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from moorage.activities.autoscaler.metrics.meters import checked, unknown
from moorage.stackfile.kinds.autoscaler import Pods


@dataclass(frozen=True)
class Signal:
    """A pod's load is its gauges, plus how fast its counters grow."""

    gauges: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()
    counter_unit: float = 1

    def read(self, page: str) -> tuple[float, float]:
        """The sum of the gauges, and that of the counters."""
        names = tuple(series.partition("{")[0] for series in (*self.gauges, *self.counters))
        # Without its TYPE line, the parser leaves a counter's name as it is.
        samples = _samples("\n".join(line for line in page.splitlines() if line.startswith(names)))
        gauges, counters = (
            sum(_total(samples, series) for series in group)
            for group in (self.gauges, self.counters)
        )
        return gauges, counters * self.counter_unit


@dataclass(frozen=True)
class Server:
    port: int
    concurrency: Signal
    requests: str


SERVERS = {
    "vllm": Server(
        8000,
        Signal(("vllm:num_requests_running", "vllm:num_requests_waiting")),
        "vllm:request_success_total",
    ),
    "sglang": Server(
        30000,
        Signal(("sglang:num_running_reqs", "sglang:num_queue_reqs")),
        "sglang:num_requests_total",
    ),
    "tgi": Server(80, Signal(("tgi_batch_current_size", "tgi_queue_size")), "tgi_request_count"),
    # Triton has no gauge of running requests. Seconds of inference a second is their mean number.
    "triton": Server(
        8002,
        Signal(
            ("nv_inference_pending_request_count",),
            ("nv_inference_compute_infer_duration_us",),
            counter_unit=1e-6,
        ),
        "nv_inference_request_success",
    ),
    "triton-trtllm": Server(
        8002,
        Signal(
            (
                'nv_trt_llm_request_metrics{request_type="scheduled"}',
                'nv_trt_llm_request_metrics{request_type="waiting"}',
            )
        ),
        "nv_inference_request_success",
    ),
}


def signal_of(pods: Pods, metric: str) -> Signal:
    if pods.series or not pods.server:
        series = tuple(pods.series)
        return Signal(counters=series) if metric == "rate" else Signal(series)
    server = SERVERS[pods.server]
    return Signal(counters=(server.requests,)) if metric == "rate" else server.concurrency


def port_of(pods: Pods) -> int:
    return pods.port or SERVERS[str(pods.server)].port


def _samples(text: str) -> list[Sample]:
    try:
        return [each for family in text_string_to_metric_families(text) for each in family.samples]
    except (ValueError, IndexError):
        raise unknown("its metrics are not in Prometheus's text format") from None


def _total(samples: list[Sample], series: str) -> float:
    [selector] = _samples(f"{series} 0")
    values = [
        checked(sample.value, series)
        for sample in samples
        if sample.name == selector.name and selector.labels.items() <= sample.labels.items()
    ]
    if not values:
        raise unknown(f"its metrics have no {series}")
    return sum(values)
