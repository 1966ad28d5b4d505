import asyncio
import random

import pytest

from moorage.activities.support.calls import Call, send
from moorage.activities.support.polling import with_retries
from moorage.activities.support.rate_limit import Limiter, Pace
from moorage.model.errors import CloudError

READ = Call("sagemaker", "us-east-1", "DescribeEndpoint", write=False)


def drain(limit, workers, slowest, seed, calls=300):
    """Workers that always have a call to make, against a bucket of one second's calls."""
    dice = random.Random(seed)
    left = {Pace(slowest, dice): calls // workers for _ in range(workers)}
    now, tokens, throttled = 0.0, limit, 0
    while left:
        pace = min(left, key=lambda each: each.due)
        step = max(pace.due - now, 0.002)
        now, tokens = now + step, min(limit, tokens + step * limit)
        pace.sent(now)
        if tokens < 1:
            throttled += 1
            pace.throttled(now, now)
            continue
        tokens -= 1
        pace.accepted(now)
        left[pace] -= 1
        if not left[pace]:
            del left[pace]
    return throttled / (calls + throttled), calls / now / limit


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("limit", "workers"), [(1, 1), (5, 1), (5, 2), (50, 4)])
def test_few_calls_are_throttled_and_most_of_the_limit_is_used(limit, workers, seed):
    throttled, used = drain(limit, workers, 0.3, seed)
    assert throttled < 0.1
    assert used > 0.6


def limited_pace():
    pace = Pace(1, random.Random(0))
    pace.sent(0)
    pace.throttled(0, 1)
    assert not pace.limited, "one stray throttle is left to its caller's backoff"
    pace.throttled(0, 1)
    assert pace.limited
    return pace


def test_calls_that_were_in_flight_together_cut_the_rate_once():
    pace = Pace(1, random.Random(0))
    for _ in range(50):
        pace.accepted(0.5)
    for _ in range(30):
        pace.throttled(0.5, 1)
    assert pace.rate == pytest.approx(35)


def test_a_limit_is_dropped_once_the_cloud_accepts_everything_or_after_a_silence():
    busy, idle = limited_pace(), limited_pace()
    for _ in range(200):
        busy.accepted(2)
    idle.sent(600)
    assert not busy.limited and not idle.limited


def test_each_connection_service_region_and_direction_has_its_own_lane():
    ours = Limiter()
    lane = ours.lane("sagemaker", "us-east-1", write=False)
    assert lane is ours.lane("sagemaker", "us-east-1", write=False)
    assert lane not in (
        Limiter().lane("sagemaker", "us-east-1", write=False),
        ours.lane("eks", "us-east-1", write=False),
        ours.lane("sagemaker", "us-west-2", write=False),
        ours.lane("sagemaker", "us-east-1", write=True),
    )


async def test_time_in_the_queue_does_not_use_up_patience():
    limiter = Limiter()
    faults = ["throttled", "throttled", "throttled", "transient"]

    def request():
        if faults:
            raise CloudError(faults.pop(0), "no")
        return "answer"

    # The backoff is at most half a second, and the two calls after it queue for at least one.
    assert await with_retries(lambda: send(READ, request, limiter), timeout=0.75) == "answer"


async def test_a_call_that_hangs_holds_up_no_other():
    lane = Limiter().lane("iam", "global", write=True)
    everyone = asyncio.Barrier(5)

    async def call():
        async with lane.turn():
            return await everyone.wait()

    assert sorted(await asyncio.gather(*(call() for _ in range(5)))) == [0, 1, 2, 3, 4]
