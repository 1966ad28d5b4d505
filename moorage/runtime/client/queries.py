"""Asking again when a query has failed on its worker.

A worker that stalls for 2 s, as on a busy machine, takes that for a deadlock and fails its task.
Temporal retries a workflow task that fails so, but not a query.
"""

import contextlib
from typing import Any

from temporalio import client

_TRIES = 3


class QueryRetries(client.Interceptor):
    def intercept_client(self, next: client.OutboundInterceptor) -> client.OutboundInterceptor:
        return _Outbound(next)


class _Outbound(client.OutboundInterceptor):
    async def query_workflow(self, input: client.QueryWorkflowInput) -> Any:
        for _ in range(_TRIES - 1):
            with contextlib.suppress(client.WorkflowQueryFailedError):
                return await super().query_workflow(input)
        return await super().query_workflow(input)
