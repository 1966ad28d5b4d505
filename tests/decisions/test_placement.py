"""Which offerings are tried, and when. Quota and limits are in test_placement_quota.py."""

import pytest

from moorage.model.placement import Committed, Woke
from tests.support.placement import (
    DENIED,
    INTERNAL,
    NOT_OFFERED,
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
    offering,
    refused,
    script,
    stalled,
)

SAME_NAME_AS_A = offering("a2", name="a")

FAILOVER = [
    script(
        "the first to deliver ends it",
        (listed(A, B), "start a"),
        (delivered(A), "finish on a"),
    ),
    script(
        "failover goes in order",
        (listed(A, B, C), "start a"),
        (failed(A, STOCKOUT), "start b"),
        (failed(B, QUOTA), "start c"),
        (delivered(C), "finish on c"),
    ),
    script(
        "a real error outweighs a shortage",
        (listed(A, B), "start a"),
        (failed(A, INTERNAL), "start b"),
        (failed(B, STOCKOUT), "finish with internal"),
    ),
    script(
        "preflight refusals are skipped",
        (listed(refused(A, NOT_OFFERED), refused(B, QUOTA), C), "start c"),
    ),
    script(
        "preflight refuses all",
        (listed(refused(A, NOT_OFFERED), refused(B, QUOTA)), "finish with quota"),
    ),
    script("no offerings", (listed(), "finish with internal")),
    script("the listing fails", (listed(error=TRANSIENT), "finish with transient")),
]

RACE = [
    script(
        "a racer that fails makes room, and the losers are stopped",
        (listed(A, B, C), "start a, start b"),
        (failed(A, STOCKOUT), "start c"),
        (delivered(C), "stop b, finish on c"),
        race=2,
    ),
    script(
        "offerings of one name cannot race",
        (listed(A, SAME_NAME_AS_A, B), "start a, start b"),
        (failed(A, STOCKOUT, left_behind=True), "start a2 once its name is free"),
        race=3,
    ),
    script(
        "out of patience, it gets company and can still win",
        (listed(A, B, C), "start a"),
        (stalled(A), "start b"),
        (delivered(A), "stop b, finish on a"),
    ),
    script(
        "a slow attempt is waited for",
        (listed(A, B), "start a"),
        (stalled(A), "start b"),
        (failed(B, STOCKOUT), ""),
        (stalled(A, STOCKOUT), "stop a, finish with stockout"),
    ),
    script(
        "a stalled attempt makes room only once",
        (listed(A, B, C), "start a"),
        (stalled(A), "start b"),
        (stalled(A, STOCKOUT), ""),
        (failed(A, STOCKOUT), ""),
    ),
]

ERRORS = [
    script(
        "a terminal error ends it, whatever `wait` says",
        (listed(A, B, C), "start a"),
        (failed(A, STOCKOUT), "start b"),
        (failed(B, DENIED), "finish with denied"),
        wait=60,
    ),
    script("a terminal preflight error", (listed(refused(A, DENIED), B), "finish with denied")),
    script(
        "after a terminal error a racer can still win",
        (listed(A, B, C), "start a, start b"),
        (failed(A, DENIED), ""),
        (delivered(B), "finish on b"),
        race=2,
    ),
    script(
        "an unexplained failure is tried three times",
        (listed(A, B), "start a"),
        (failed(A, INTERNAL, retry=True, left_behind=True), "start a once its name is free"),
        (failed(A, INTERNAL, retry=True), "start a"),
        (failed(A, INTERNAL, retry=True), "start b"),
        (failed(B, INTERNAL, retry=True), "start b"),
    ),
    script(
        "no retry over a failed attempt that runs anyway",
        (listed(A, B), "start a"),
        (failed(A, INTERNAL, retry=True, stops_placement=True), "finish with internal"),
    ),
    script(
        "no retry after a terminal error",
        (listed(A, B), "start a, start b"),
        (failed(A, DENIED), ""),
        (failed(B, INTERNAL, retry=True), "finish with denied"),
        race=2,
    ),
    script(
        "the retry of a stalled attempt does not count toward `race`",
        (listed(A, B, C), "start a"),
        (stalled(A), "start b"),
        (failed(A, INTERNAL, retry=True), "start a"),
        (failed(B, STOCKOUT), "start c"),
    ),
]

WAIT = [
    script(
        "rounds go on until the deadline, and the last is at the deadline",
        (listed(A), "start a"),
        (failed(A, STOCKOUT), "pause 1s"),
        (Woke(), "list"),
        (listed(refused(A, QUOTA)), "pause 0.5s"),
        (Woke(), "list"),
        (listed(A), "start a"),
        (failed(A, STOCKOUT), "finish with stockout"),
        wait=1.5,
    ),
    script(
        "waiting cures neither an error nor what is not offered",
        (listed(refused(A, NOT_OFFERED), B), "start b"),
        (failed(B, INTERNAL), "finish with internal"),
        wait=60,
    ),
    script(
        "a stalled attempt runs on through pauses and rounds",
        (listed(A, B), "start a"),
        (stalled(A, STOCKOUT), "start b"),
        (failed(B, STOCKOUT), "pause 1s"),
        (Woke(), "list"),
        (listed(A, B), "start b"),
        (failed(B, STOCKOUT), "pause 1s"),
        (delivered(A), "finish on a"),
        wait=60,
    ),
    script(
        "a failure in a pause waits for the next round",
        (listed(A), "start a"),
        (stalled(A, STOCKOUT), "pause 1s"),
        (failed(A, STOCKOUT, left_behind=True), ""),
        (Woke(), "list"),
        (listed(A), "start a once its name is free"),
        wait=60,
    ),
    script(
        "a terminal error in a pause allows no further round",
        (listed(A), "start a"),
        (stalled(A, STOCKOUT), "pause 1s"),
        (failed(A, DENIED), ""),
        (Woke(), "finish with denied"),
        wait=60,
    ),
    script(
        "a listing that fails once neither ends the wait nor decides the verdict",
        (listed(refused(A, QUOTA)), "pause 1s"),
        (Woke(), "list"),
        (listed(error=TRANSIENT), "pause 1s"),
        (Woke(), "list"),
        (listed(refused(A, QUOTA)), "finish with quota"),
        wait=2,
    ),
    script(
        "a listing that is denied ends the wait",
        (listed(refused(A, QUOTA)), "pause 1s"),
        (Woke(), "list"),
        (listed(error=DENIED), "finish with denied"),
        wait=60,
    ),
]

GROUP = [
    script(
        "a group that can no longer move does not wait for another region's stock",
        (listed(A, B), "start a"),
        (failed(A, STOCKOUT), "start b"),
        (Committed(B.address), ""),
        (failed(B, INTERNAL), "finish with internal"),
        wait=60,
    ),
    script(
        "a group that has GPUs stops the other regions, and waits for the rest",
        (listed(A, B, C), "start a, start b"),
        (Committed(B.address), "stop a"),
        (stalled(B), ""),
        (delivered(B), "finish on b"),
        race=2,
    ),
    script(
        "a group that has GPUs tries no other region",
        (listed(A, B), "start a"),
        (Committed(A.address), ""),
        (failed(A, STOCKOUT), "finish with stockout"),
    ),
    script(
        "a group that has GPUs preempts for no other region",
        (listed(A, B), "start a"),
        (failed(A, QUOTA), "start b"),
        (Committed(B.address), ""),
        (failed(B, QUOTA), "preempt for b"),
        may_preempt=True,
    ),
]


@pytest.mark.parametrize("settings, steps", [*FAILOVER, *RACE, *ERRORS, *WAIT, *GROUP])
def test_commands(settings, steps):
    assert_script(settings, steps)
