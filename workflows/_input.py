"""Checking the input of `Up`, `Down` and `Plan`."""

import re
from typing import Any

from pydantic import ValidationError
from temporalio.api.failure.v1 import ApplicationFailureInfo, Failure
from temporalio.exceptions import FailureError

from moorage.activities.prepare import prepare
from moorage.model.graph import Route, RunOptions
from moorage.model.messages import Prepared, Request
from moorage.workflows._temporal import read_activity

_PLAUSIBLE_NAME = re.compile(r"[a-z][a-z0-9-]{0,62}")


def read_request(stack: Any, options: Any, *, name_will_do: bool) -> Request:
    """Input comes from anywhere, the web UI included, so no shape is taken for granted."""
    try:
        checked = RunOptions.model_validate(options or {})
    except ValidationError as error:
        faults = ((".".join(map(str, ("options", *e["loc"]))), e["msg"]) for e in error.errors())
        raise invalid([f"{field}: {message}" for field, message in faults]) from None
    if isinstance(stack, dict) and set(stack) == {"name"} and name_will_do:
        stack = stack["name"]
    name = stack.get("name") if isinstance(stack, dict) else stack
    plausible = isinstance(name, str) and _PLAUSIBLE_NAME.fullmatch(name)
    if isinstance(stack, str) and not name_will_do:
        raise invalid(["the input must be the stack as a JSON object, not text"])
    if isinstance(stack, str) and not plausible:
        raise invalid(["a stack's name is lower-case letters, digits and hyphens"])
    return Request(stack=str(name) if plausible else "", document=stack, options=checked)


def invalid(problems: list[str]) -> FailureError:
    """Made whole here, or the SDK would bury the messages under a stack trace."""
    info = ApplicationFailureInfo(type="InvalidStack", non_retryable=True)
    failure = Failure(message="\n".join(problems), application_failure_info=info)
    return FailureError(failure.message, failure=failure)


async def check_stack(route: Route, request: Request) -> Prepared:
    prepared = await read_activity(route, prepare, request, "Check the stack and the credentials")
    if prepared.problems:
        raise invalid(prepared.problems)
    return prepared
