"""A race is cancelled, and its attempts fill before they can be deleted."""

import pytest

from tests.support.clock import fill_leftovers
from tests.support.stacks import endpoint, model, stack
from tests.support.waiting import until


@pytest.mark.slow
@pytest.mark.parametrize("protect, left", [(False, 0), (True, 1)])
async def test_protect_keeps_only_the_first_to_deliver(world, protect, left):
    world.set(durations={"endpoint": 600})
    candidates = [
        {"region": region, "instance_types": ["ml.g5.xlarge"], "model": model(region)}
        for region in ("us-east-1", "us-east-2")
    ]
    chat = endpoint(candidates=candidates, placement={"race": 2}, protect=protect)
    run = await world.start(stack(chat=chat))
    await until(lambda: len(world.ledger.live("sagemaker.endpoint")) == 2)

    await run.cancel()
    await run.result()
    fill_leftovers(world.sim)
    report = await world.cleaned("t")

    assert len(world.ledger.live("sagemaker.endpoint")) == len(report.kept) == left
