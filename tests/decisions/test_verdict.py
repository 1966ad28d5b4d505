from typing import get_args

from hypothesis import given
from hypothesis import strategies as st

from moorage.decisions.verdict import outcome, state_for, verdict, warnings_after_success
from moorage.model.candidate import Candidate
from moorage.model.errors import CAPACITY_ERRORS, RETRYABLE, TERMINAL, error_info
from moorage.model.report import ResourceStatus, Settled

CLASSES = sorted(CAPACITY_ERRORS | RETRYABLE | TERMINAL | {"internal", "timeout"})
refusals = st.lists(st.sampled_from(CLASSES), min_size=1, max_size=12).map(
    lambda classes: [
        (Candidate(zones=[f"z{n}"]), error_info(c, f"<why {n}>")) for n, c in enumerate(classes)
    ]
)


@given(refusals)
def test_no_capacity_is_said_only_when_every_candidate_lacked_it(refused):
    all_short = all(error.class_ in CAPACITY_ERRORS for _, error in refused)

    assert state_for(verdict(refused)) == ("no_capacity" if all_short else "failed")


@given(refusals)
def test_no_error_is_lost_whether_or_not_another_candidate_wins(refused):
    errors = [error.message for _, error in refused if error.class_ not in CAPACITY_ERRORS]

    assert all(error in verdict(refused).message for error in errors)
    assert [warning.split(": ")[1] for warning in warnings_after_success(refused)] == errors


@given(st.lists(st.sampled_from(get_args(Settled))))
def test_a_stack_with_any_failure_is_failed(states):
    result = outcome([ResourceStatus(kind="k", state=state) for state in states], "ready")

    assert (result == "failed") == ("failed" in states)
    assert (result == "ready") == {"failed", "cancelled", "no_capacity", "degraded"}.isdisjoint(
        states
    )
