"""Placement under `limits.gpus`. An offering has 4 GPUs unless it says otherwise."""

import pytest

from moorage.model.placement import Allowance, Cleared, OldDeleted
from tests.support.placement import (
    QUOTA,
    STOCKOUT,
    A,
    B,
    C,
    assert_script,
    created,
    failed,
    listed,
    offering,
    script,
    stalled,
)

LARGE = offering("large", gpus=8)
LARGE_NAMED_A = offering("large", name="a", gpus=8)

LIMITS = [
    script(
        "only as many race as fit",
        (listed(A, B, C), "start a, start b"),
        (failed(A, STOCKOUT), "start c"),
        race=3,
        allowance=Allowance(gpus=8),
    ),
    script(
        "a smaller offering does not jump the queue",
        (listed(A, LARGE, B), "start a"),
        (failed(A, STOCKOUT), "start large"),
        race=3,
        allowance=Allowance(gpus=8),
    ),
    script(
        "a leftover counts until it is gone",
        (listed(A, B), "start a"),
        (failed(A, STOCKOUT, left_behind=True), "await clean-up"),
        (Cleared(), "list"),
        (listed(A, B), "start b"),
        allowance=Allowance(gpus=4),
    ),
    script(
        "an earlier run's leftover counts",
        (listed(A), "await clean-up"),
        pending_deletion=[created(B)],
        allowance=Allowance(gpus=4),
    ),
    script(
        "a leftover still counts when a smaller attempt waits for its name",
        (listed(A, LARGE), "start a once its name is free"),
        race=2,
        pending_deletion=[created(LARGE_NAMED_A)],
        allowance=Allowance(gpus=12),
    ),
    script(
        "a stalled attempt counts, and is stopped only once it is out of stock",
        (listed(A, B), "start a"),
        (stalled(A), ""),
        (stalled(A, STOCKOUT), "stop a, await clean-up"),
        allowance=Allowance(gpus=4),
    ),
    script(
        "what can never fit is skipped",
        (listed(LARGE, A), "start a"),
        allowance=Allowance(gpus=4),
    ),
    script(
        "what is retired or being replaced counts",
        (listed(A, B), "start a"),
        race=2,
        allowance=Allowance(gpus=12, retired=4, replaced=created(C)),
    ),
    script(
        "what fits only without the old one waits for it to be deleted",
        (listed(B, A), "start a"),
        (OldDeleted(), ""),
        (failed(A, STOCKOUT), "start b"),
        allowance=Allowance(gpus=4, replaced=created(A)),
    ),
    script(
        "a redeployment counts both fleets",
        (listed(A), "finish with quota"),
        allowance=Allowance(gpus=7, replaced=created(A), in_place=True),
    ),
    script(
        "a redeployment has the size that autoscaling reached",
        (listed(A), "finish with quota"),
        allowance=Allowance(gpus=15, replaced=created(LARGE_NAMED_A), in_place=True, scaled_by=2),
    ),
    script(
        "and has that size for its racers too",
        (listed(A, B), "start a"),
        race=2,
        allowance=Allowance(gpus=16, replaced=created(LARGE_NAMED_A), in_place=True, scaled_by=2),
    ),
    script(
        "nobody is preempted for what the limit forbids",
        (listed(LARGE), "finish with quota"),
        may_preempt=True,
        allowance=Allowance(gpus=4),
    ),
    script(
        "a leftover delays preemption, but does not rule it out",
        (listed(A), "start a"),
        (failed(A, QUOTA, left_behind=True), "await clean-up"),
        (Cleared(), "preempt for a"),
        may_preempt=True,
        allowance=Allowance(gpus=4),
    ),
]


@pytest.mark.parametrize("settings, steps", LIMITS)
def test_commands(settings, steps):
    assert_script(settings, steps)
