import pytest

from tests.support.stacks import cluster, pool, stack


@pytest.mark.slow
async def test_the_limit_holds_a_new_machine_type_to_the_gpus_that_google_gives_it(world):
    world.set(gcp={"machine_types": [{"name": "g9-standard-96", "gpu": "nvidia-z9", "gpus": 2}]})
    gpus = pool(nodes=2, candidates={"machine": "g9-standard-96", "zones": "us-central1-a"})

    refused = await world.up(stack(top={"limits": {"gpus": 3}}, main=cluster(), gpus=gpus))
    assert (refused.outcome, world.ledger.peak_gpus) == ("no_capacity", 0)

    await world.ready(stack(top={"limits": {"gpus": 4}}, main=cluster(), gpus=gpus))
    assert world.ledger.gpus == 4
