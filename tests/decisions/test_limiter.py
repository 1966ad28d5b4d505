import asyncio
import random
import time

import pytest

from moorage.activities.support.calls import Call, send
from moorage.activities.support.polling import with_retries
from moorage.activities.support.rate_limit import SHARED_TURNS, Limiter
from moorage.decisions.pace import FORGET_AFTER, Pace, Turns, seconds_until
from moorage.model.errors import CloudError
from moorage.model.rate_limit import SharedRate, Turn, TurnRequest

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


def drain_in_turns(limit, workers, seed, calls=400):
    """As `drain`, but each worker asks for its turns, and sends up to 50 ms late."""
    dice = random.Random(seed)
    turns = Turns(SharedRate(rate=0.7), 0, dice)
    for worker in range(workers):
        turns.give(TurnRequest(worker=str(worker)), 0)
    now, tokens, accepted, throttled = 0.0, limit, 0, 0
    while accepted < calls:
        worker, turn = min(turns.given.items(), key=lambda each: each[1])
        step = max(turn + dice.uniform(0, 0.05) - now, 0.002)
        now, tokens = now + step, min(limit, tokens + step * limit)
        if tokens < 1:
            throttled += 1
            turns.give(TurnRequest(worker=worker, throttled=turn), now)
        else:
            tokens, accepted = tokens - 1, accepted + 1
            turns.give(TurnRequest(worker=worker, accepted=1), now)
    return throttled / (calls + throttled), calls / now / limit


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("limit", "workers", "most"), [(1, 1, 0.05), (1, 2, 0.05), (2, 4, 0.05), (1, 5, 0.1)]
)
def test_workers_that_take_turns_are_seldom_throttled(limit, workers, most, seed):
    """More workers hold more turns at the old rate when it is cut."""
    throttled, used = drain_in_turns(limit, workers, seed)
    assert throttled < most
    assert used > 0.6


def test_turns_go_on_from_what_was_passed_on_and_forget_workers_that_left():
    turns = Turns(SharedRate(rate=1, given={"gone": 0}), 0, random.Random(0))
    for worker in "ab":
        turns.give(TurnRequest(worker=worker), FORGET_AFTER)
    passed_on = turns.to_pass_on(FORGET_AFTER).model_dump_json()

    later = Turns(SharedRate.model_validate_json(passed_on), FORGET_AFTER, random.Random(0))
    later.give(TurnRequest(worker="c"), FORGET_AFTER)

    assert later.given == {"a": FORGET_AFTER, "b": FORGET_AFTER + 1, "c": FORGET_AFTER + 2}


@pytest.mark.parametrize(("skew", "wait"), [(0, 1.5), (600, 2), (-600, 1)])
def test_a_clock_that_is_wrong_moves_a_turn_by_no_more_than_the_request_took(skew, wait):
    turn = Turn(at=1002.5 + skew, answered=1000.5 + skew)
    assert seconds_until(turn, asked=1000, now=1001) == wait


async def test_a_lane_whose_request_for_a_turn_goes_unanswered_keeps_its_own_pace():
    lane, asked = Limiter("aws").lane("eks", "us-east-1", write=True), []
    lane.pace.limit_to(1000, time.monotonic())

    async def no_answer(name, rate, request):
        asked.append(name)

    SHARED_TURNS.set(no_answer)
    for _ in range(3):
        async with lane.turn():
            pass

    assert asked == ["aws/eks/us-east-1"]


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
    ours = Limiter("aws")
    lane = ours.lane("sagemaker", "us-east-1", write=False)
    assert lane is ours.lane("sagemaker", "us-east-1", write=False)
    assert lane not in (
        Limiter("aws").lane("sagemaker", "us-east-1", write=False),
        ours.lane("eks", "us-east-1", write=False),
        ours.lane("sagemaker", "us-west-2", write=False),
        ours.lane("sagemaker", "us-east-1", write=True),
    )


async def test_time_in_the_queue_does_not_use_up_patience():
    limiter = Limiter("aws")
    faults = ["throttled", "throttled", "throttled", "transient"]

    def request():
        if faults:
            raise CloudError(faults.pop(0), "no")
        return "answer"

    # The backoff is at most half a second, and the two calls after it queue for at least one.
    assert await with_retries(lambda: send(READ, request, limiter), timeout=0.75) == "answer"


async def test_a_call_that_hangs_holds_up_no_other():
    lane = Limiter("aws").lane("iam", "global", write=True)
    everyone = asyncio.Barrier(5)

    async def call():
        async with lane.turn():
            return await everyone.wait()

    assert sorted(await asyncio.gather(*(call() for _ in range(5)))) == [0, 1, 2, 3, 4]
