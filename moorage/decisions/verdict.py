"""What a set of failures adds up to. An error is never reported as a lack of capacity."""

from collections.abc import Iterable, Sequence
from typing import Literal

from moorage.model.candidate import Candidate
from moorage.model.errors import ErrorInfo, error_info
from moorage.model.report import Outcome, ResourceStatus

Refusal = tuple[Candidate, ErrorInfo]
"""A candidate, and its last error."""


def state_for(error: ErrorInfo) -> Literal["no_capacity", "failed"]:
    return "no_capacity" if error.is_capacity_error else "failed"


def verdict(refusals: Sequence[Refusal]) -> ErrorInfo:
    """Why no candidate delivered: every real error if there was any, else the shortages."""
    if not refusals:
        return error_info("internal", "there was no candidate to try")
    telling = _errors(refusals) or refusals
    if len(refusals) == 1:
        return refusals[0][1]
    # A stockout may pass, which is more use to know than that another zone never sells the type.
    lead = min((error for _, error in telling), key=lambda error: error.class_ == "not_offered")
    advice = dict.fromkeys(error.advice for _, error in telling if error.advice)
    return error_info(lead.class_, "\n".join(map(_line, telling)), " ".join(advice) or None)


def warnings_after_success(refusals: Sequence[Refusal]) -> list[str]:
    return [_line(refusal) for refusal in _errors(refusals)]


def outcome(statuses: Iterable[ResourceStatus], success: Outcome) -> Outcome:
    """The same rule over a whole stack."""
    states = {status.state for status in statuses}
    gravest_first: list[Outcome] = ["failed", "cancelled", "no_capacity", "degraded"]
    return next((state for state in gravest_first if state in states), success)


def _errors(refusals: Sequence[Refusal]) -> list[Refusal]:
    return [(candidate, error) for candidate, error in refusals if not error.is_capacity_error]


def _line(refusal: Refusal) -> str:
    candidate, error = refusal
    return f"{candidate}: {error.message}" if candidate else error.message
