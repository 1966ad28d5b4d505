"""What the report says of each attempt, when a placement ends or is cancelled."""

from moorage.decisions.placement import cancel
from tests.support.placement import (
    INTERNAL,
    NOT_OFFERED,
    STOCKOUT,
    A,
    B,
    C,
    delivered,
    failed,
    listed,
    new_state,
    play,
    refused,
    stalled,
)
from tests.support.tables import table


def outcomes(state):
    return [f"{each.candidate['zone']} {each.outcome}" for each in state.log]


@table(
    "events, log",
    {
        "skipped, lost and won": (
            [listed(refused(A, NOT_OFFERED), B, C), stalled(B), delivered(C)],
            ["a not_offered", "b superseded", "c placed"],
        ),
        "a loser that was out of stock says so": (
            [listed(A, B), stalled(A, STOCKOUT), delivered(B)],
            ["a stockout", "b placed"],
        ),
        "later news of an attempt replaces its line": (
            [listed(A, B), stalled(A, STOCKOUT), delivered(A)],
            ["b superseded", "a placed"],
        ),
        "each retry has a line": (
            [listed(A), *[failed(A, INTERNAL, retry=True)] * 3],
            ["a internal"] * 3,
        ),
    },
)
def test_each_attempt_has_one_line(events, log):
    state = new_state()

    play(state, events)

    assert outcomes(state) == log


@table(
    "events, log, left",
    {
        "before any attempt": ([], [], []),
        "in a race": ([listed(A, B, C)], ["a superseded", "b superseded"], ["a", "b"]),
        "after a failure": (
            [listed(A, B), failed(A, STOCKOUT)],
            ["a stockout", "b superseded"],
            ["b"],
        ),
        "in a pause": ([listed(A), stalled(A, STOCKOUT)], ["a stockout"], ["a"]),
    },
)
def test_a_cancel_ends_every_attempt(events, log, left):
    state = new_state(race=2, wait=60)
    play(state, events)

    cancel(state, 0)

    assert outcomes(state) == log
    assert [ref.name for ref in state.pending_deletion] == left
    assert not state.attempts
    superseded = [each for each in state.log if each.outcome == "superseded"]
    assert all(each.message == "the run was cancelled" for each in superseded)
