"""Quota that the stack's own attempts hold, and quota that is taken from other stacks."""

import pytest

from moorage.model.placement import Cleared, Preempted, QuotaReturned, Woke
from moorage.model.preemption import Shortfall
from tests.support.placement import (
    CONFLICT,
    DENIED,
    INTERNAL,
    QUOTA,
    STOCKOUT,
    TRANSIENT,
    A,
    B,
    C,
    assert_script,
    delivered,
    failed,
    listed,
    new_state,
    offering,
    play,
    refused,
    script,
    stalled,
)

NO_GPUS = offering("cpus", gpus=0)

OWN_ATTEMPTS = [
    script(
        "a refusal with nothing in the way is final",
        (listed(A), "start a"),
        (failed(A, QUOTA, left_behind=True), "finish with quota"),
    ),
    script(
        "a refusal beside a leftover is tried again after the others and a clean-up",
        (listed(A, B, C), "start a"),
        (failed(A, STOCKOUT, left_behind=True), "start b"),
        (failed(B, QUOTA), "start c"),
        (failed(C, STOCKOUT), "await clean-up"),
        (Cleared(), "list"),
        (listed(A, B, C), "start b"),
        (failed(B, QUOTA), "finish with stockout"),
    ),
    script(
        "so is a refusal beside another resource's leftover",
        (listed(A), "start a"),
        (failed(A, QUOTA, crowded=True), "await clean-up"),
        (Cleared(), "list"),
        (listed(A), "start a"),
    ),
    script(
        "so is a preflight refusal",
        (listed(refused(A, QUOTA), crowded=True), "await clean-up"),
        (Cleared(), "list"),
        (listed(A), "start a"),
    ),
    script(
        "an attempt that is out of stock gives up its quota",
        (listed(A, B), "start a"),
        (stalled(A, STOCKOUT), "start b"),
        (failed(B, QUOTA), "stop a, await clean-up"),
        (Cleared(), "list"),
        (listed(A, B), "start b"),
    ),
    script(
        "also if the refusal shows while the other is pending",
        (listed(A, B), "start a"),
        (stalled(A, STOCKOUT), "start b"),
        (stalled(B, QUOTA), "stop a, stop b, await clean-up"),
        (Cleared(), "list"),
        (listed(A, B), "start b"),
        (stalled(B, QUOTA), "stop b, finish with stockout"),
    ),
    script(
        "racers that were both refused are tried again one at a time",
        (listed(A, B), "start a, start b"),
        (failed(A, QUOTA), ""),
        (failed(B, QUOTA), "await clean-up"),
        (Cleared(), "list"),
        (listed(A, B), "start a"),
        (failed(A, QUOTA), "start b"),
        (failed(B, QUOTA), "finish with quota"),
        race=2,
    ),
    script(
        "a leftover of its own name was gone before it began",
        (listed(A), "start a"),
        (failed(A, INTERNAL, retry=True, left_behind=True), "start a once its name is free"),
        (failed(A, QUOTA), "finish with quota"),
    ),
    script(
        "a leftover that cannot be deleted is an error, and no reason to preempt",
        (listed(A), "start a"),
        (failed(A, QUOTA, crowded=True), "await clean-up"),
        (Cleared(CONFLICT), "finish with conflict"),
        may_preempt=True,
    ),
]

PREEMPTION = [
    script(
        "only after every offering, and only for those over quota",
        (listed(A, B, refused(C, QUOTA)), "start a"),
        (failed(A, QUOTA), "start b"),
        (failed(B, STOCKOUT), "preempt for a or c"),
        (Preempted(C.ref), "start c"),
        (delivered(C), "finish on c"),
    ),
    script(
        "not while an attempt may yet deliver",
        (listed(A, B), "start a"),
        (failed(A, QUOTA), "start b"),
        (stalled(B), ""),
    ),
    script(
        "not for a stockout",
        (listed(A), "start a"),
        (failed(A, STOCKOUT), "finish with stockout"),
    ),
    script("not for what has no GPUs", (listed(refused(NO_GPUS, QUOTA)), "finish with quota")),
    script(
        "not after a terminal error",
        (listed(refused(A, QUOTA), B), "start b"),
        (failed(B, DENIED), "finish with denied"),
    ),
    script(
        "only once its own attempts are gone",
        (listed(refused(A, QUOTA), B), "start b"),
        (stalled(B, STOCKOUT), "stop b, await clean-up"),
        (Cleared(), "preempt for a"),
    ),
    script(
        "no victim will do",
        (listed(refused(A, QUOTA)), "preempt for a"),
        (Preempted(None, [Shortfall(candidate=A.candidate, error=QUOTA)]), "end preemption"),
        (QuotaReturned(had_quota=False), "finish with quota"),
    ),
    script(
        "a dry run that fails is an error, not a shortage",
        (listed(refused(A, QUOTA)), "preempt for a"),
        (Preempted(None, [Shortfall(candidate=A.candidate, error=TRANSIENT)]), "end preemption"),
        (QuotaReturned(had_quota=False), "finish with transient"),
    ),
    script(
        "a later round looks for victims again",
        (listed(refused(A, QUOTA)), "preempt for a"),
        (Preempted(None), "end preemption"),
        (QuotaReturned(had_quota=False), "pause 1s"),
        (Woke(), "list"),
        (listed(refused(A, QUOTA)), "preempt for a"),
        wait=60,
    ),
    script(
        "quota is returned before the next offering takes any",
        (listed(refused(A, QUOTA), refused(B, QUOTA)), "preempt for a or b"),
        (Preempted(A.ref), "start a"),
        (failed(A, STOCKOUT), "return quota"),
        (QuotaReturned(had_quota=True), "preempt for b"),
    ),
    script(
        "quota is not held through a pause",
        (listed(refused(A, QUOTA)), "preempt for a"),
        (Preempted(A.ref), "start a"),
        (stalled(A, STOCKOUT), "stop a, return quota"),
        (QuotaReturned(had_quota=True), "pause 1s"),
        wait=60,
    ),
    script(
        "quota is returned after a terminal error",
        (listed(refused(A, QUOTA), refused(B, QUOTA)), "preempt for a or b"),
        (Preempted(A.ref), "start a"),
        (failed(A, DENIED), "return quota"),
        (QuotaReturned(had_quota=True), "finish with denied"),
    ),
    script(
        "victims are not shrunk twice for one offering",
        (listed(refused(A, QUOTA)), "preempt for a"),
        (Preempted(A.ref), "start a"),
        (failed(A, QUOTA), "return quota"),
        (QuotaReturned(had_quota=True), "pause 1s"),
        (Woke(), "list"),
        (listed(refused(A, QUOTA)), "pause 1s"),
        wait=60,
    ),
]


@pytest.mark.parametrize("settings, steps", OWN_ATTEMPTS)
def test_quota_held_by_own_attempts(settings, steps):
    assert_script(settings, steps)


@pytest.mark.parametrize("settings, steps", PREEMPTION)
def test_preemption(settings, steps):
    events, expected = zip(*steps, strict=True)

    assert play(new_state(may_preempt=True, **settings), events) == list(expected)
