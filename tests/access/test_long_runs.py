"""Signed workflows that continue as new, race and replay."""

import asyncio

import pytest
from temporalio.client import Client

from moorage.runtime.access.files import make_key
from moorage.runtime.client.connection import with_key
from moorage.sim import Scenario, Simulator
from tests.access.served import is_refused
from tests.support.stacks import ZONES, address, cluster, out, pool, stack
from tests.support.waiting import until
from tests.support.world import World


class KeyedTemporal:
    def __init__(self, temporal, folder):
        self._temporal, self._folder = temporal, folder
        make_key(folder, has_state=False)

    async def namespace(self):
        return await with_key(await self._temporal.namespace(), self._folder)


@pytest.fixture
async def world(temporal, tmp_path):
    with Simulator(Scenario.quick()) as sim:
        async with World(KeyedTemporal(temporal, tmp_path), sim) as world:
            yield world


async def test_a_worker_with_a_key_refuses_a_client_without_it(world):
    await world.ready(stack(ip=address()))
    config = world.client.config() | {"service_client": world.client.service_client.plain}

    down = await Client(**config).start_workflow("Down", "t", id="down", task_queue="moorage")

    assert await is_refused(down)
    assert [each.name for each in world.ledger.live()] == ["t-ip"]


@pytest.mark.slow
async def test_a_record_that_continues_as_new_stays_the_owners(world):
    await world.ready(stack(ip=address()))
    record = world.client.get_workflow_handle("t:record")
    first = (await record.describe()).run_id

    async def has_continued():
        await asyncio.gather(*(record.signal("update_state", {}) for _ in range(50)))
        return (await record.describe()).run_id != first

    await until(has_continued)

    assert await (await record.describe()).memo_value("stack") == "t"
    assert (await world.down("t", yes=True)).outcome == "deleted"
    assert world.ledger.live() == []


@pytest.mark.slow
async def test_a_stockout_is_shared_and_its_leftover_is_removed(world):
    world.set(stock=out(ZONES[0]))

    await world.ready(stack(main=cluster(), gpus=pool(ZONES[:2])))

    await world.report_when("t", lambda report: not report.cleanup)
    assert sum(each.name.startswith("t-gpus") for each in world.ledger.live()) == 1
    assert len(await until(world.stacks.stockouts)) == 1
