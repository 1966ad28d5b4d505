"""Stacks at the stated limits plan and apply, on a Temporal server with its default limits."""

import asyncio
import base64
import json
import random
import string

import pytest
import zstandard
from temporalio.api.common.v1 import Payload
from temporalio.exceptions import ApplicationError
from temporalio.testing import ActivityEnvironment

from moorage.model.errors import CloudError, error_info
from moorage.model.graph import Route
from moorage.model.report import AttemptResult, Report, ResourceStatus
from moorage.model.state import DesiredStack, Record, StackState, StateUpdate
from moorage.runtime.client.compression import ENCODING, INFLATED_BYTES, Compression
from moorage.runtime.client.connection import data_converter
from moorage.sim import Scenario, Simulator
from moorage.stackfile import bounds
from tests.support.cli import Cli
from tests.support.stacks import ROLE, address, endpoint, model, stack
from tests.support.temporal import TemporalServer, histories
from tests.support.world import World, actions, explain

slow = pytest.mark.slow


def noise(seed, length):
    """Text that barely compresses."""
    return base64.b64encode(random.Random(seed).randbytes(length)).decode()[:length]


def variables(seed, *, renamed=True, name=30, value=40):
    names = random.Random(seed if renamed else 0)
    return {
        "".join(names.choices(string.ascii_letters, k=name)): noise(f"{seed} {index}", value)
        for index in range(100)
    }


def endpoints(count, version, *, containers=0, **sizes):
    def one(index):
        environment = variables(f"{version} {index}", **sizes)
        if not containers:
            return endpoint(model=model() | {"environment": environment})
        listed = [{"image": model()["image"]}] * containers
        return endpoint(model={"role": ROLE, "environment": environment, "containers": listed})

    return stack(**{f"e{index}": one(index) for index in range(count)})


def assert_deployed(ledger, document):
    live = [each.body for each in ledger.live("sagemaker.model")]
    deployed = [(each.get("Containers") or [each["PrimaryContainer"]])[0] for each in live]
    wanted = [each["model"]["environment"] for each in document["resources"].values()]
    assert len(deployed) == len(wanted)
    assert all(each["Environment"] in wanted for each in deployed)


@slow
@pytest.mark.timeout(900)
def test_eighty_endpoints_with_every_variable_renamed_plan_and_apply(tmp_path):
    first, second = endpoints(80, 1), endpoints(80, 2)
    with Simulator(Scenario.quick()) as sim, Cli(tmp_path, sim) as cli:
        assert cli.run("up", cli.write(first)).returncode == 0

        renamed = cli.run("up", cli.write(second), "--json")

        assert renamed.returncode == 0, renamed.stderr[-2000:]
        steps = json.loads(renamed.stdout)["plan"]["steps"]
        assert [step["action"] for step in steps] == ["update"] * 80
        assert_deployed(sim.ledger, second)


@slow
async def test_values_that_do_not_compress_are_left_out_of_the_plan_and_applied(world):
    first, second = (endpoints(7, version, renamed=False, value=1000) for version in (1, 2))
    assert len(json.dumps(second)) > 0.95 * bounds.DOCUMENT_BYTES
    await world.ready(first)

    plan = await world.plan(second)
    await world.ready(second, reviewed=plan.digest)

    assert [len(step.changes) for step in plan.steps] == [100] * 7
    assert {change.after for change in plan.steps[0].changes} == {"(1,002 bytes)"}
    assert "too large to show in full" in plan.warnings[-1]
    assert_deployed(world.ledger, second)


@slow
async def test_a_plan_of_too_many_changes_counts_the_harmless_and_lists_the_disruptive(world):
    first, second = (endpoints(9, version, containers=15, name=6, value=1) for version in (1, 2))
    first["resources"]["e0"]["instances"] = 2
    await world.ready(first)

    plan = await world.plan(second)

    assert sum(len(step.changes) for step in plan.steps) <= bounds.PLAN_CHANGES
    assert plan.steps[1].changes[-1].field == "2,000 more harmless changes"
    [shrink] = [change for change in plan.steps[0].changes if change.effect != "harmless"]
    assert (shrink.field, shrink.before, shrink.after) == ("instances", 2, 1)
    assert plan.needs_consent
    await world.ready(second, reviewed=plan.digest)
    assert_deployed(world.ledger, second)
    assert actions(await world.plan(second)) == {}


@slow
async def test_a_long_error_on_every_row_is_reported(world):
    document = stack(**{f"row{index:03}": address() for index in range(150)})
    for key in document["resources"]:
        message = f"{key} is refused: {noise(key, 30_000)} and that is why"
        error = {"status": 400, "code": "INVALID_ARGUMENT", "message": message}
        world.sim.inject("*Addresses.insert", target=key, error=error, times="always")

    report = await world.up(document)

    assert (report.outcome, report.error) == ("failed", None), explain(report)[:2000]
    for key, row in report.resources.items():
        assert f"{key} is refused" in row.error.message
        assert "and that is why" in row.error.message
    assert (await world.stacks.status("t")).resources.keys() == document["resources"].keys()


@slow
async def test_what_a_stricter_server_refuses_ends_the_run_and_names_the_cause():
    first = endpoints(2, 1, value=200)
    long_plan = endpoints(2, 2, value=1)
    long_report = endpoints(2, 1, value=200)
    for name in list(edited := long_report["resources"]["e0"]["model"]["environment"])[:40]:
        edited[name] = noise(name, 200)

    limits = ("limit.blobSize.warn=64000", "limit.blobSize.error=64000")
    with TemporalServer(*limits) as strict, Simulator(Scenario.quick()) as sim:
        async with World(strict, sim) as world, asyncio.timeout(600):
            await world.ready(first)
            with pytest.raises(CloudError, match="exceeds size limit"):
                await world.plan(long_plan)
            for document in (long_plan, long_report):
                report = await world.up(document)
                assert report.outcome == "failed"
                assert "exceeds size limit" in report.error.message


async def test_an_activity_does_not_send_what_cannot_fit():
    with pytest.raises(ApplicationError, match="pass Temporal's limit of 2 MB") as raised:
        await ActivityEnvironment().run(data_converter().encode, [noise(1, 5_000_000)])

    assert raised.value.non_retryable


async def test_what_a_run_sends_for_each_of_its_resources_fits_one_grpc_message():
    row = ResourceStatus(
        kind="sagemaker.endpoint", warnings=["it is out of stock everywhere"] * 1000
    )

    payloads = await data_converter().encode(
        [StateUpdate(statuses={"chat": row})] * bounds.RESOURCES
    )

    assert sum(payload.ByteSize() for payload in payloads) < 4_000_000
    assert await data_converter().decode(payloads[:1], [StateUpdate]) == [
        StateUpdate(statuses={"chat": row})
    ]


async def test_a_record_with_the_most_attempts_on_the_most_rows_fits_one_payload():
    said = [noise(index, 300) for index in range(20_000)]
    rows = {
        f"pool{row}": ResourceStatus(
            kind="gke.node_pool",
            error=error_info("stockout", "\n".join(said[row * 40 :][:40])),
            attempts=[
                AttemptResult(
                    candidate={"zone": zone}, outcome="stockout", message=said[row + zone]
                )
                for zone in range(100)
            ],
        )
        for row in range(bounds.RESOURCES)
    }
    state = StackState(
        record=Record(stack="t"),
        route=Route(queue="moorage", heartbeat=5),
        report=Report(stack="t", resources=rows),
        desired_stack=DesiredStack(document={"text": noise("document", bounds.DOCUMENT_BYTES)}),
    )

    payloads = await data_converter().encode([state])

    assert payloads[0].ByteSize() + bounds.PLAN_PACKED_BYTES < 2_000_000
    [stored] = await data_converter().decode(payloads, [StackState])
    assert stored.desired_stack == state.desired_stack
    row = stored.report.resources["pool0"]
    assert row.error.message.startswith(said[0][:200])
    assert row.attempts[-1].candidate == {"zone": 99}
    assert "too large to show in full" in row.warnings[-1]


async def test_an_ordinary_stack_is_stored_as_plain_json(world):
    await world.ready(stack(chat=endpoint()))

    history = await histories(world.client, once_they_hold=b'"kind":"sagemaker.endpoint"')

    assert ENCODING not in history


async def test_a_payload_that_would_inflate_past_the_bound_is_refused():
    packed = zstandard.compress(bytes(INFLATED_BYTES + 1))

    with pytest.raises(ValueError, match="may inflate to at most"):
        await Compression().decode([Payload(metadata={"encoding": ENCODING}, data=packed)])
