"""What a worker lends to the activities that it runs."""

from contextvars import ContextVar
from typing import Any

from temporalio import worker
from temporalio.client import Client

_CLIENT: ContextVar[Client] = ContextVar("client")


def temporal_client() -> Client:
    """Unlike `activity.client()`, it signs what it sends to an embedded server."""
    return _CLIENT.get()


class ActivityContext(worker.Interceptor):
    def __init__(self, client: Client) -> None:
        self._client = client

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Inbound(next, self._client)


class _Inbound(worker.ActivityInboundInterceptor):
    def __init__(self, next: worker.ActivityInboundInterceptor, client: Client) -> None:
        super().__init__(next)
        self._client = client

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        _CLIENT.set(self._client)
        return await super().execute_activity(input)
