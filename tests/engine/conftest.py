import pytest


@pytest.fixture(
    params=[(False, True), (False, False), (True, True), (True, False)],
    ids=["parallel-early", "parallel-silent", "blocking-early", "blocking-silent"],
)
def any_gke(request, world):
    """What is unverified about GKE, each way."""
    blocks, early = request.param
    world.set(
        gcp={"stuck_create_blocks_cluster": blocks, "shortage_shows_early": early},
        durations={"stockout": 1.5},
    )
    return world
