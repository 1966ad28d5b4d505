"""What `status`, the web UI and the metrics show of a loss."""

import asyncio
import json

import pytest
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.api.sdk.v1 import WorkflowMetadata

from moorage.model.ids import SEARCH_ATTRIBUTES, record_id
from moorage.sim import Scenario, Simulator
from tests.keep.support import NO_SPOT, lose_spot, spot_stack
from tests.keep.test_returning import SOON, start_trial
from tests.operating.workers import Worker
from tests.support.collector import Collector, attributes
from tests.support.homes import Home, sell_out
from tests.support.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture
def sim():
    with Simulator(Scenario.quick()) as sim:
        yield sim


@pytest.fixture
def home(tmp_path, sim):
    with Home(tmp_path, sim) as home:
        yield home


def take_spot(sim):
    sell_out(sim, NO_SPOT)
    assert sim.interrupt()


def test_status_reads_the_cloud_and_says_when_it_has_not(home, sim):
    assert "No worker stays running to heal" in home.run("up", home.write(spot_stack())).stdout
    take_spot(sim)
    writes = len(sim.ledger.writes())

    fresh = home.give("status", "t")
    assert (fresh["outcome"], "age" in fresh) == ("degraded", False)
    assert fresh["resources"]["gpus"]["note"] == "0 of 2 nodes running"

    calls = len(sim.ledger.calls)
    cached = home.give("status", "t", "--cached")
    assert (cached["outcome"], "age" in cached, len(sim.ledger.calls)) == ("ready", True, calls)

    signed_out = {"CLOUDSDK_AUTH_ACCESS_TOKEN": "", "CLOUDSDK_CONFIG": str(home.folder)}
    result = home.run("status", "t", "--json", **signed_out)
    unread = json.loads(result.stdout)
    assert (result.returncode, "age" in unread) == (0, True)
    assert "`gpus` could not be read from the cloud" in unread["warnings"][-1]
    assert "no Google credentials" in unread["warnings"][-1]
    assert len(sim.ledger.writes()) == writes


async def test_a_background_worker_stays_to_heal_and_down_ends_it(home, sim):
    home.give("up", spot_stack(), "--detach")
    await until(lambda: home.give("status", "t", "--cached")["outcome"] == "ready")

    take_spot(sim)

    await until(lambda: home.give("status", "t", "--cached").get("moves"))
    home.give("down", "t", "--yes")
    await until(lambda: home.server() is None)


async def test_the_report_names_the_pool_on_trial(world):
    await start_trial(world, spot_stack(keep=SOON | {"trial": "1h"}))

    report = await world.stacks.status("t")

    [trial] = report.trials
    assert (trial.name, trial.candidate["capacity"]) == (world.gpu_pools()[-1].name, "spot")
    assert trial.ends > report.started + 3600


async def test_the_record_is_marked_in_the_web_ui_while_a_pool_is_short(world):
    keywords = dict.fromkeys(SEARCH_ATTRIBUTES, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD)
    await world.client.operator_service.add_search_attributes(
        AddSearchAttributesRequest(namespace=world.client.namespace, search_attributes=keywords)
    )
    record = world.client.get_workflow_handle(record_id("t"))

    async def is_marked():
        return (await record.describe()).search_attributes.get("MoorageState") == ["degraded"]

    async def is_unmarked():
        return not await is_marked()

    async def details():
        asked = record.query("__temporal_workflow_metadata", result_type=WorkflowMetadata)
        return (await asked).current_details

    await world.ready(spot_stack(keep={"heal": False}))
    lose_spot(world, 1)
    await until(is_marked)
    assert "1 of 2 nodes running" in await details()

    world.sim.restock()
    await until(is_unmarked)
    assert await details() == ""


async def test_the_metrics_are_right_after_a_worker_is_replaced(tmp_path, sim, temporal):
    client = await temporal.namespace()
    cluster = {"TEMPORAL_ADDRESS": temporal.address, "TEMPORAL_NAMESPACE": client.namespace}

    def start_worker(collector):
        return Worker(home, **collector.environment, OTEL_METRIC_EXPORT_INTERVAL="200")

    def degraded(collector):
        return [point.as_int for point in collector.points("moorage.degraded")][-1:]

    with Home(tmp_path, sim, **cluster) as home, Collector() as first, Collector() as second:
        worker = await start_worker(first).healthy()
        await asyncio.to_thread(home.give, "up", spot_stack())
        await until(lambda: degraded(first) == [0])
        take_spot(sim)
        [*_, moves] = await until(lambda: first.points("moorage.moves"))
        assert (moves.as_int, attributes(moves)["moorage.reason"]) == (1, "heal")

        await asyncio.to_thread(home.give, "up", spot_stack(keep={"heal": False}), "--yes")
        sell_out(sim, [{"type": "nvidia-l4"}])
        sim.gcp.preempt(sim.ledger.created(named="gpus")[-1].name)
        await until(lambda: degraded(first) == [1])
        await worker.stop()

        await start_worker(second).healthy()
        await until(lambda: degraded(second) == [1])
        assert second.points("moorage.moves") == []
