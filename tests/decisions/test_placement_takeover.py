"""Attempts that a placement finds: an earlier run's, another install's, and those that are kept."""

import pytest

from moorage.model.placement import Cleared, FoundKept, Woke
from tests.support.placement import (
    QUOTA,
    STOCKOUT,
    TRANSIENT,
    A,
    B,
    C,
    assert_script,
    created,
    delivered,
    failed,
    kept,
    listed,
    offering,
    refused,
    script,
    stalled,
)

SAME_NAME_AS_A = offering("a2", name="a")

RESUMED = [
    script(
        "a listing that fails does not cost it its head start",
        (listed(error=TRANSIENT), "resume a"),
        (delivered(A), "finish on a"),
        resumable=[created(A)],
    ),
    script(
        "an earlier run's attempt goes ahead of the queue",
        (listed(A, B), "take over b"),
        (failed(B, STOCKOUT), "start a"),
        (failed(A, STOCKOUT), "finish with stockout"),
        resumable=[created(B)],
        inherited=[created(B).id],
    ),
    script(
        "all are resumed, whatever `race` and preflight say",
        (listed(A, refused(B, QUOTA), C), "resume b, resume c"),
        (failed(B, STOCKOUT), ""),
        (delivered(C), "finish on c"),
        resumable=[created(B), created(C)],
    ),
    script(
        "of two offerings of one name, its own is resumed",
        (listed(A, SAME_NAME_AS_A), "resume a2"),
        resumable=[created(SAME_NAME_AS_A)],
    ),
    script(
        "one that fits no offering is deleted",
        (listed(A), "discard b, start a"),
        resumable=[created(B)],
    ),
]

KEPT = [
    script(
        "a leftover that has filled is taken over by the attempt that wanted its name",
        (listed(A, B), "start a once its name is free"),
        (FoundKept(A.address, kept(A)), "take over a"),
        (delivered(A), "finish on a"),
        pending_deletion=[created(A)],
    ),
    script(
        "it is taken over only once",
        (listed(A, B), "start a once its name is free"),
        (FoundKept(A.address, kept(A)), "start b"),
        (failed(B, STOCKOUT), "finish with conflict"),
        pending_deletion=[created(A)],
        inherited=[created(A).id],
    ),
    script(
        "a loser that fills during clean-up wins",
        (listed(A, B), "start a"),
        (stalled(A, STOCKOUT), "start b"),
        (failed(B, QUOTA), "stop a, await clean-up"),
        (Cleared(kept=[kept(A)]), "list"),
        (listed(A, B), "take over a"),
        (delivered(A), "finish on a"),
    ),
    script(
        "one that is kept a second time is an error",
        (listed(A, B), "start a"),
        (failed(A, STOCKOUT, left_behind=True), "start b"),
        (failed(B, QUOTA), "await clean-up"),
        (Cleared(kept=[kept(A)]), "finish with conflict"),
        inherited=[created(A).id],
    ),
    script(
        "what is kept of another resource is left alone",
        (listed(A), "start a"),
        (failed(A, QUOTA, crowded=True), "await clean-up"),
        (Cleared(kept=[kept(C)]), "list"),
        (listed(A), "start a"),
    ),
]

ANOTHER_INSTALL = [
    script(
        "another install's attempt delivers first",
        (listed(A, B), "start a"),
        (delivered(A, winner=B), "stop a, finish on b"),
    ),
    script(
        "it has the name of one of our racers",
        (listed(A, B), "start a, start b"),
        (delivered(A, winner=B), "stop a, finish on b"),
        race=2,
    ),
    script(
        "it wins though the last listing failed",
        (listed(A, refused(B, STOCKOUT)), "start a"),
        (stalled(A, STOCKOUT), "pause 1s"),
        (Woke(), "list"),
        (listed(error=TRANSIENT), "pause 1s"),
        (delivered(A, winner=B), "stop a, finish on b"),
        wait=60,
    ),
]


@pytest.mark.parametrize("settings, steps", [*RESUMED, *KEPT, *ANOTHER_INSTALL])
def test_commands(settings, steps):
    assert_script(settings, steps)
