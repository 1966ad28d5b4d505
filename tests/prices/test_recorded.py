"""When a resource keeps its recorded price, and that its output agrees with the stack's cost."""

import pytest

from tests.aws.driver import G5, G6, on
from tests.support.stacks import cluster, endpoint, out, pool, stack

pytestmark = pytest.mark.slow

CHAT = stack(chat=endpoint(candidates=[on(G5)]))


def listed(price):
    return [{"type": "ml.*", "price": price}]


def figures(report, key="chat"):
    return report.resources[key].outputs["price"], report.cost.per_hour


def price_lists_read(world):
    return [
        call for call in world.ledger.calls if call.name in ("skus.list", "pricing:GetProducts")
    ]


async def up_on_a_new_worker(world, document):
    """As each command is, with no price in its cache."""
    await world.stop()
    await world.start_worker()
    return await world.ready(document)


async def test_it_is_kept_until_the_stack_has_a_limit(world):
    world.set(prices=listed(2))
    assert figures(await world.ready(CHAT)) == (2, 2)

    world.set(prices=listed(3))
    assert figures(await up_on_a_new_worker(world, CHAT)) == (2, 2)

    assert figures(await world.ready(CHAT | {"limits": {"cost_per_hour": 100}})) == (3, 3)


ON_ITS_SECOND_CLOUD = {
    "kind": "gpu.cluster",
    "candidates": [
        {"cloud": "gcp", "regions": "us-east1", "zones": "us-east1-b", "gpu": "l4"},
        {"cloud": "aws", "regions": "us-east-2", "instance_types": "g6.xlarge"},
    ],
    "eks": {"addons": {"device_plugin": False}},  # This simulator has no API server.
}


@pytest.mark.parametrize(
    "document", [stack(main=cluster(), gpus=pool()), stack(gpus=ON_ITS_SECOND_CLOUD)]
)
async def test_a_run_with_nothing_to_do_reads_no_price_list(world, document):
    world.set(stock=out("us-east1"))
    first = await world.ready(document)
    await world.cleaned("t")
    read = price_lists_read(world)

    again = await up_on_a_new_worker(world, document)

    assert figures(again, "gpus") == figures(first, "gpus")
    assert read and price_lists_read(world) == read


async def test_the_tables_price_gives_way_once_the_cloud_answers(world):
    document = stack(main=cluster(), gpus=pool())
    world.set(prices=[{"type": "g2-*", "price": 2}])
    world.sim.inject("skus.list", error={"status": 403, "message": "no"}, times="always")
    guessed, before = figures(await world.ready(document), "gpus")
    world.sim.scenario.faults.clear()

    price, after = figures(await up_on_a_new_worker(world, document), "gpus")

    assert price != guessed
    assert after - before == pytest.approx(price - guessed)


async def test_an_endpoint_that_another_install_has_moved_is_priced_again(world):
    world.set(prices=[{"type": G5, "price": 2}, {"type": G6, "price": 7}])
    either = stack(chat=endpoint(candidates=[on(G5), on(G6)]))
    assert figures(await world.ready(either)) == (2, 2)

    await (await world.other_install()).ready(stack(chat=endpoint(candidates=[on(G6)])), yes=True)

    assert figures(await world.ready(either)) == (7, 7)
