import asyncio
import subprocess
import sys
import threading

import pytest
from temporalio.worker import Replayer

from moorage.runtime.client.stacks import Stacks
from moorage.runtime.telemetry import exports
from moorage.runtime.worker.build import RUNNER
from moorage.runtime.worker.catalog import WORKFLOWS
from moorage.sim.rules import StockRule
from tests.operating.workers import Worker, entries
from tests.support.cli import finish
from tests.support.collector import attributes
from tests.support.stacks import address, endpoint, stack
from tests.support.waiting import until

TRACE, CI_SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def outcomes(items):
    return {attributes(item)["moorage.outcome"] for item in items}


@pytest.mark.slow
async def test_a_run_outlives_its_worker_in_one_connected_trace(cli, sim, collector, client):
    cli.environ |= collector.environment
    cli.environ["OTEL_METRIC_EXPORT_INTERVAL"] = "3600000"  # A worker exports once, as it stops.
    sim.scenario.stock = [StockRule(type="ml.g5.xlarge")]
    throttle = {"status": 400, "code": "ThrottlingException", "message": "Rate exceeded"}
    creating, killed = threading.Event(), threading.Event()
    sim.after("sagemaker:CreateEndpoint", lambda call: (creating.set(), killed.wait(60)))
    document = stack(chat=endpoint(["ml.g5.xlarge", "ml.g6.xlarge"]))

    # The second worker joins once the first holds both the workflows and the attempt.
    first = await Worker(cli).healthy()
    up = cli.start("up", cli.write(document), TRACEPARENT=f"00-{TRACE}-{CI_SPAN}-01")
    await until(creating.is_set)
    second = await Worker(cli).healthy()
    await until(lambda: collector.spans("sagemaker CreateEndpointConfig"))
    first.process.kill()
    sim.inject("sagemaker:DescribeEndpoint", error=throttle)
    killed.set()

    result = await asyncio.to_thread(finish, up)
    assert result.returncode == 0, result.stderr
    assert len(sim.ledger.live("sagemaker.endpoint")) == 1
    await until(lambda: collector.spans("CleanUp") and collector.spans("Up"))
    spans = collector.spans()
    by_id = {span.span_id: span for span in spans}

    def ancestry(span):
        parent = by_id.get(span.parent_span_id)
        return [*ancestry(parent), span.name] if parent else [span.parent_span_id.hex(), span.name]

    assert {span.trace_id.hex() for span in spans} == {TRACE}
    assert len(by_id) == len(spans)
    assert {tuple(ancestry(span)[:2]) for span in spans} == {(CI_SPAN, "moorage up")}
    for span in collector.spans("sagemaker CreateEndpointConfig") + collector.spans("wait making"):
        assert ancestry(span)[1:4] == ["moorage up", "Up", "Resource"]
        assert ancestry(span)[-2] in ("converge", "delete")
    assert outcomes(collector.spans("converge")) == {"stockout", "ready"}
    # The command's polling adds nothing.
    assert [span.name for span in spans if len(ancestry(span)) == 3] == ["Up"]

    # A later run meets the same record, and has a trace of its own.
    document["resources"]["ingress"] = address()
    await client.execute_workflow("Up", document, id="later", task_queue="moorage")
    log = await second.stop()
    later = [span for span in collector.spans() if span.span_id not in by_id]
    (trace,) = {span.trace_id.hex() for span in later}
    assert trace != TRACE
    assert {TRACE, trace} <= {entry.get("trace_id") for entry in entries(log)}

    # Workers with and without telemetry can take over from each other.
    replayer = Replayer(
        workflows=WORKFLOWS, workflow_runner=RUNNER, data_converter=client.data_converter
    )
    await replayer.replay_workflows(client.list_workflows().map_histories())

    assert outcomes(collector.points("moorage.attempts")) == {"stockout", "placed"}
    assert {"ok", "throttled"} <= outcomes(collector.points("moorage.cloud.calls"))
    assert [point.as_int for point in collector.points("moorage.cloud.throttles")] == [1]
    times = collector.points("moorage.time_to_ready")
    counts = {attributes(point)["moorage.kind"]: point.count for point in times}
    assert counts == {"sagemaker.endpoint": 1, "gcp.address": 1}


@pytest.mark.slow
async def test_a_run_that_fails_has_its_outcome_in_its_span(cli, sim, collector, client):
    cli.environ |= collector.environment
    sim.scenario.stock = [StockRule(type="ml.*")]
    worker = await Worker(cli).healthy()

    await (await Stacks(client).up(stack(chat=endpoint()))).result()
    await worker.stop()

    assert outcomes(collector.spans("Up")) == {"no_capacity"}


def test_nothing_of_opentelemetry_is_imported_unless_it_is_configured():
    script = """
import sys
import moorage.cli.commands.serve, moorage.runtime.client.session
from moorage.runtime.telemetry import recording
with recording({}, "moorage up") as interceptors:
    print(interceptors, [name for name in sys.modules if name.startswith("opentelemetry")])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[] []\n"


@pytest.mark.parametrize(
    ("variables", "traces", "metrics"),
    [
        ("SERVICE_NAME=x", False, False),
        ("EXPORTER_OTLP_ENDPOINT=x", True, True),
        ("EXPORTER_OTLP_TRACES_ENDPOINT=x", True, False),
        ("METRICS_EXPORTER=otlp", False, True),
        ("EXPORTER_OTLP_ENDPOINT=x METRICS_EXPORTER=none", True, False),
        ("EXPORTER_OTLP_ENDPOINT=x SDK_DISABLED=true", False, False),
    ],
)
def test_the_standard_variables_choose_what_is_sent(variables, traces, metrics):
    environ = dict(f"OTEL_{pair}".split("=") for pair in variables.split())

    assert (exports(environ, "TRACES"), exports(environ, "METRICS")) == (traces, metrics)
