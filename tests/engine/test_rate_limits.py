"""Workers that the cloud throttles take turns at writing."""

import asyncio

import pytest

from moorage.activities.state.recovery import if_found
from moorage.activities.state.store import StateStore
from moorage.model.ids import rate_limit_id
from moorage.model.rate_limit import TurnRequest
from tests.support.stacks import address, stack
from tests.support.waiting import until

LANE = "gcp/compute/global"


async def test_throttled_writes_ask_for_turns_and_all_get_through(world):
    world.set(rate_limits=[{"service": "compute", "writes": 1}])

    await world.ready(stack(**{f"ip{n}": address() for n in range(6)}))

    assert len(world.names()) == 6
    history = await world.client.get_workflow_handle(rate_limit_id(LANE)).fetch_history()
    assert any(
        each.HasField("workflow_execution_signaled_event_attributes") for each in history.events
    )


async def test_turns_are_a_gap_apart_whoever_asks(world):
    store = StateStore(world.client)

    def ask(worker):
        return until(lambda: store.ask_for_turn(LANE, 0.5, TurnRequest(worker=worker)))

    first, second, third = sorted(turn.at for turn in await asyncio.gather(*map(ask, "abc")))

    assert min(second - first, third - second) > 1.999


@pytest.mark.slow
async def test_turns_stay_apart_when_a_long_history_is_started_anew(world):
    store, limit = StateStore(world.client), world.client.get_workflow_handle(rate_limit_id(LANE))
    early = await until(lambda: store.ask_for_turn(LANE, 0.5, TurnRequest(worker="a")))
    first_run, asked = (await limit.describe()).run_id, 0

    while (await limit.describe()).run_id == first_run:
        requests = (limit.signal("ask_for_turn", TurnRequest(worker="b")) for _ in range(50))
        asked += len(await asyncio.gather(*requests))
    late = await until(lambda: store.ask_for_turn(LANE, 0.5, TurnRequest(worker="a")))

    assert late.at - early.at > 1.999 * asked


async def test_no_turn_is_asked_for_while_nothing_is_throttled(world):
    await world.ready(stack(**{f"ip{n}": address() for n in range(3)}))

    assert await if_found(world.client.get_workflow_handle(rate_limit_id(LANE)).describe()) is None
