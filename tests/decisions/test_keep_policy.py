import random

import pytest

from moorage.decisions import keep
from moorage.model.graph import KeepPolicy
from moorage.model.keep import Upkeep

DAY = 86400
RETURNS = {"return_after": 1000, "trial": 500}
LOST = {"condition": "no_capacity", "short_since": 100}
STEPS = {
    "whole": ({}, {}, None),
    "lost": ({}, LOST, (130, "heal")),
    "lost, and only reported": ({"heal": None}, LOST, None),
    "short for no known cause": (RETURNS, {"condition": "short"}, None),
    "pausing": ({}, LOST | {"retry_at": 400}, (400, "heal")),
    "missing": ({}, {"condition": "missing"}, None),
    "left over": (RETURNS, {"is_unfinished": True}, (0, "finish")),
    "settled": (RETURNS, {"settled_at": 7}, (1007, "try_return")),
    "under the bound": (RETURNS | {"returns_a_day": 2}, {"returns": [5]}, (1000, "try_return")),
    "at it": (RETURNS | {"returns_a_day": 2}, {"returns": [1, 5, 9]}, (DAY + 5, "try_return")),
    "on trial": (RETURNS, {"trial_since": 10}, (510, "take_over")),
    "failed its trial": (RETURNS, {"trial_since": 10, "trial_failed": True}, (0, "drop_trial")),
    "lost during a trial": (RETURNS, LOST | {"trial_since": 10}, (0, "take_over")),
    "return turned off": ({}, {"trial_since": 10}, (0, "drop_trial")),
    "postponed": (RETURNS, {"trial_since": 0, "tries": 9, "retry_at": 1501}, (1501, "drop_trial")),
}


@pytest.mark.parametrize(("policy", "upkeep", "due"), STEPS.values(), ids=STEPS)
def test_next_step(policy, upkeep, due):
    assert keep.next_step(KeepPolicy(**policy), Upkeep(**upkeep)) == due


def test_failed_heals_back_off_to_ten_minutes_until_the_pool_is_whole():
    upkeep, times = Upkeep(**LOST), []
    for _ in range(9):
        times.append(keep.next_step(KeepPolicy(), upkeep).at)
        keep.note_try(upkeep, "heal", times[-1])
    assert times == [130, 145, 175, 235, 355, 595, 1075, 1675, 2275]

    keep.note_condition(upkeep, "whole", 2300)
    keep.note_condition(upkeep, "no_capacity", 2310)
    assert keep.next_step(KeepPolicy(), upkeep) == (2340, "heal")


def wander(policy, seed):
    """Yields the steps taken while losses, refills and refusals come at random."""
    chance, upkeep, now = random.Random(seed), Upkeep(), 0
    for _ in range(600):
        due, surprise = keep.next_step(policy, upkeep), now + chance.expovariate(1 / 20_000)
        if due is None or surprise < due.at:
            now = surprise
            if upkeep.trial_since is not None:
                keep.note_trial_failure(upkeep)
            else:
                keep.note_condition(upkeep, chance.choice(["whole", "no_capacity"]), now)
            continue
        now = max(now, due.at)
        yield now, due.step, upkeep
        keep.note_try(upkeep, due.step, now)
        if due.step == "take_over":
            keep.note_placed(upkeep, "return", now)
        elif due.step == "heal" and chance.random() < 0.5:
            keep.note_placed(upkeep, "heal", now)
        keep.note_trial(upkeep, now, is_running=due.step == "try_return" and chance.random() < 0.8)


@pytest.mark.parametrize("seed", range(6))
def test_returns_are_bounded_in_any_day(seed):
    most = seed + 1
    policy = KeepPolicy(**RETURNS, returns_a_day=most)
    times = []
    for at, step, upkeep in wander(policy, seed):
        assert len(upkeep.returns) <= most + 1
        if step == "take_over":
            times.append(at)

    assert len(times) > most
    assert all(later - at >= DAY for at, later in zip(times, times[most:], strict=False))


@pytest.mark.parametrize("seed", range(5))
def test_without_return_it_only_heals(seed):
    assert {step for _, step, _ in wander(KeepPolicy(), seed)} == {"heal"}
