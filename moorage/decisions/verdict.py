"""What a set of failures adds up to. An error is never reported as a lack of capacity."""

from collections.abc import Iterable, Sequence
from typing import Literal

from moorage.model.base import Json
from moorage.model.errors import Fault, fault
from moorage.model.report import Outcome, Row

Refusal = tuple[Json, Fault]
"""A candidate, and the last thing that went wrong with it."""


def describe(candidate: Json) -> str:
    words = (f"x{value}" if name == "count" else str(value) for name, value in candidate.items())
    return " ".join(word for word in words if word != "x1")


def state_for(why: Fault) -> Literal["no_capacity", "failed"]:
    return "no_capacity" if why.is_shortage else "failed"


def verdict(refusals: Sequence[Refusal]) -> Fault:
    """Why no candidate delivered: every real error if there was any, else the shortages."""
    if not refusals:
        return fault("internal", "there was no candidate to try")
    telling = _errors(refusals) or refusals
    if len(refusals) == 1:
        return refusals[0][1]
    # A stockout may pass, which is more use to know than that another zone never sells the type.
    lead = min((why for _, why in telling), key=lambda why: why.class_ == "not_offered")
    advice = dict.fromkeys(why.advice for _, why in telling if why.advice)
    return fault(lead.class_, "\n".join(map(_line, telling)), " ".join(advice) or None)


def warnings_after_success(refusals: Sequence[Refusal]) -> list[str]:
    return [_line(refusal) for refusal in _errors(refusals)]


def outcome(rows: Iterable[Row], success: Outcome) -> Outcome:
    """The same rule over a whole stack."""
    states = {row.state for row in rows}
    gravest_first: list[Outcome] = ["failed", "cancelled", "no_capacity"]
    return next((state for state in gravest_first if state in states), success)


def _errors(refusals: Sequence[Refusal]) -> list[Refusal]:
    return [(candidate, why) for candidate, why in refusals if not why.is_shortage]


def _line(refusal: Refusal) -> str:
    candidate, why = refusal
    return f"{describe(candidate)}: {why.message}" if candidate else why.message
