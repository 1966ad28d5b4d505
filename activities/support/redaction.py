"""Keeping secrets out of all that an activity gives Temporal: results, failures and signals."""

import traceback
from typing import Any

from pydantic import BaseModel
from temporalio import client, worker
from temporalio.exceptions import ApplicationError

from moorage.activities.support.secrets import HIDDEN, Secrets
from moorage.activities.support.truncation import truncated
from moorage.activities.support.write_polling import RetryActivity
from moorage.model.candidate import Candidate
from moorage.model.excerpts import excerpt
from moorage.model.location import Location
from moorage.model.messages import PlanResult
from moorage.model.references import map_text
from moorage.model.resource import Change
from moorage.stackfile import bounds

_PROSE = {
    "message",
    "advice",
    "reason",
    "note",
    "status",
    "waiting_for",
    "warnings",
    "problems",
    "summary",
    "log",
}
"""The fields that can quote the cloud. Names and addresses are left whole: no secret can enter
them, and one that happened to match would otherwise make moorage lose track of a resource."""


def redacted(value: Any, secrets: Secrets) -> Any:
    """Hide secrets, then shorten long text. A secret cut in half would not be recognised."""
    steps = len(value.plan.steps) if isinstance(value, PlanResult) else 0
    most = min(bounds.MESSAGE_CHARACTERS, bounds.ROWS_PACKED_BYTES // max(steps, 1))

    def walk(value: Any, prose: bool) -> Any:
        match value:
            case Change():
                return _redacted_change(value, secrets)
            case Location() | Candidate():
                return value
            case BaseModel():
                fields = {name: walk(item, name in _PROSE) for name, item in value}
                return value.model_copy(update=fields)
            case dict():
                return {name: walk(item, prose) for name, item in value.items()}
            case list():
                return [walk(item, prose) for item in value]
            case str() if prose:
                return _prose(value, secrets, most)
        return value

    return walk(value, prose=False)


def _prose(text: str, secrets: Secrets, most: int = bounds.MESSAGE_CHARACTERS) -> str:
    return excerpt(secrets.hide(text), most)


def _redacted_change(change: Change, secrets: Secrets) -> Change:
    """A live variable may hold a secret's earlier value, which no worker can recognise."""
    before, after = map_text([change.before, change.after], secrets.hide)
    if before and "environment" in change.field.split(".")[:-1] and (secrets or after is None):
        before = HIDDEN
    if (before, after) == (change.before, change.after):
        return change
    return change.model_copy(update={"before": before, "after": after})


class Redaction(client.Interceptor, worker.Interceptor):
    """The interceptor that redacts, for a worker and for the client that its activities use."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    def applied_to(self, plain: client.Client) -> client.Client:
        config = plain.config()
        config["interceptors"] = [self, *config["interceptors"]]
        return client.Client(**config)

    def intercept_client(self, next: client.OutboundInterceptor) -> client.OutboundInterceptor:
        return _Signals(next, self._secrets)

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Results(next, self._secrets)


class _Signals(client.OutboundInterceptor):
    def __init__(self, next: client.OutboundInterceptor, secrets: Secrets) -> None:
        super().__init__(next)
        self._secrets = secrets

    async def signal_workflow(self, input: client.SignalWorkflowInput) -> None:
        input.args = redacted(list(input.args), self._secrets)
        await super().signal_workflow(input)

    async def start_workflow(
        self, input: client.StartWorkflowInput
    ) -> client.WorkflowHandle[Any, Any]:
        input.start_signal_args = redacted(list(input.start_signal_args), self._secrets)
        return await super().start_workflow(input)


class _Results(worker.ActivityInboundInterceptor):
    def __init__(self, next: worker.ActivityInboundInterceptor, secrets: Secrets) -> None:
        super().__init__(next)
        self._secrets = secrets

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        try:
            return redacted(truncated(await super().execute_activity(input)), self._secrets)
        except RetryActivity as retry:
            raise RetryActivity(
                _prose(retry.message, self._secrets), retry.type, *retry.details
            ) from None
        except Exception as error:
            trace = "".join(traceback.format_exception(error))
            if self._secrets.hide(trace) == trace:
                raise
            raise ApplicationError(
                self._secrets.hide(str(error)),
                type=type(error).__name__,
                non_retryable=isinstance(error, ApplicationError) and error.non_retryable,
            ) from None
