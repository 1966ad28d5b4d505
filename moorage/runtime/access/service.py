"""The owner's connection to the embedded server: it seals requests and opens replies."""

import asyncio
import contextlib
import copy
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import WorkflowExecutionStatus
from temporalio.api.workflowservice import v1 as api
from temporalio.service import RPCError, RPCStatusCode, ServiceClient

from moorage.runtime.access.keys import Keys, Subject
from moorage.runtime.access.replies import check_reply, open_reply, purpose_in
from moorage.runtime.access.requests import cancelling_signal, seal_request
from moorage.runtime.embedded.disk import DiskFull

_SUSPICIOUS_SECONDS = 1
_RUNNING = WorkflowExecutionStatus.WORKFLOW_EXECUTION_STATUS_RUNNING
_log = logging.getLogger(__name__)


class SealedService(ServiceClient):
    """Terminates any workflow that the owner did not start, and reports it as not found.

    Otherwise such a workflow, on a task queue that nobody serves, would hold its id for good.
    """

    def __init__(self, plain: ServiceClient, keys: Keys, *, for_display: bool = False) -> None:
        super().__init__(plain.config)
        self.plain, self.keys, self._for_display = plain, keys, for_display

    @property
    def worker_service_client(self) -> Any:
        return self.plain.worker_service_client

    def update_rpc_metadata(self, metadata: Mapping[str, str | bytes]) -> None:
        self.plain.update_rpc_metadata(metadata)

    def update_api_key(self, api_key: str | None) -> None:
        self.plain.update_api_key(api_key)

    async def _rpc_call(self, rpc: str, req: Any, resp_type: Any, **options: Any) -> Any:
        """A full disk fails a call as it would in the server, so an activity retries it."""
        try:
            return await self._call(rpc, req, resp_type, **options)
        except DiskFull as full:
            raise RPCError(str(full), RPCStatusCode.UNAVAILABLE, b"") from full

    async def _call(self, rpc: str, req: Any, resp_type: Any, **options: Any) -> Any:
        if isinstance(req, api.RequestCancelWorkflowExecutionRequest):
            return await self._cancel(req)
        request = copy.deepcopy(req)  # The SDK sends some requests twice.
        nonce = seal_request(self.keys, request)
        reply = await self._send_checking_owner(
            request, lambda: self.plain._rpc_call(rpc, request, resp_type, **options)
        )
        self._note_start(reply, nonce)
        if not self._for_display:
            await self._hide_foreign_runs(request, reply)
            check_reply(self.keys, request, reply, nonce)
        open_reply(self.keys, reply, for_display=self._for_display)
        return reply

    async def _cancel(
        self, request: api.RequestCancelWorkflowExecutionRequest
    ) -> api.RequestCancelWorkflowExecutionResponse:
        """Workers obey only the signed signal. Temporal's own request is sent for its reply."""
        try:
            signal = cancelling_signal(request)
            await self.workflow_service.signal_workflow_execution(signal, retry=True)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
        service = self.plain.workflow_service
        return await service.request_cancel_workflow_execution(request, retry=True)

    def _note_start(self, reply: Any, nonce: str) -> None:
        """Use up the start's nonce now, or a copy could use it before any worker sees the run."""
        if nonce and getattr(reply, "started", False):
            self.keys.nonces.start(nonce, reply.run_id)

    async def _send_checking_owner(self, request: Any, send: Callable[[], Awaitable[Any]]) -> Any:
        """Check who started the workflow, but only if the call fails or is slow."""
        match request:
            case api.StartWorkflowExecutionRequest():
                target = WorkflowExecution(workflow_id=request.workflow_id)
            case api.QueryWorkflowRequest():
                target = request.execution
            case _:
                return await send()
        sending = asyncio.ensure_future(send())
        try:
            await asyncio.wait([sending], timeout=_SUSPICIOUS_SECONDS)
            if sending.done() and not _is_suspicious(sending.exception()):
                return sending.result()
            if not await self._is_held_by_foreign_run(request.namespace, target):
                return await sending
        finally:
            sending.cancel()
        if isinstance(request, api.QueryWorkflowRequest):
            raise _not_found()
        return await send()

    async def _is_held_by_foreign_run(self, namespace: str, target: WorkflowExecution) -> bool:
        request = api.DescribeWorkflowExecutionRequest(namespace=namespace, execution=target)
        with contextlib.suppress(RPCError):
            found = await self.plain.workflow_service.describe_workflow_execution(request)
            return await self._terminate_if_foreign(namespace, found.workflow_execution_info)
        return False

    async def _hide_foreign_runs(self, request: Any, reply: Any) -> None:
        if isinstance(reply, api.ListWorkflowExecutionsResponse):
            for place, found in reversed(list(enumerate(reply.executions))):
                if found.status == _RUNNING and await self._terminate_if_foreign(
                    request.namespace, found
                ):
                    del reply.executions[place]
        elif isinstance(reply, api.DescribeWorkflowExecutionResponse):
            found = reply.workflow_execution_info
            if found.status == _RUNNING and await self._terminate_if_foreign(
                request.namespace, found
            ):
                raise _not_found()

    async def _terminate_if_foreign(self, namespace: str, found: Any) -> bool:
        """Whether the owner did not start the run. If so, and it is running, terminate it."""
        execution = found.execution
        if self.keys.nonces.is_owners(execution.run_id) or await self._is_signed(namespace, found):
            return False
        if found.status == _RUNNING:
            _log.warning("Terminating %r, which the owner did not start", execution.workflow_id)
            request = api.TerminateWorkflowExecutionRequest(
                namespace=namespace,
                workflow_execution=execution,
                reason="it was not signed with the key of the server's home",
            )
            with contextlib.suppress(RPCError):  # A worker may have refused it meanwhile.
                await self.plain.workflow_service.terminate_workflow_execution(request)
        return True

    async def _is_signed(self, namespace: str, found: Any) -> bool:
        """Check the start signature of a run that no worker has seen yet."""
        execution = found.execution
        request = api.GetWorkflowExecutionHistoryRequest(
            namespace=namespace, execution=execution, maximum_page_size=1
        )
        try:
            reply = await self.plain.workflow_service.get_workflow_execution_history(
                request, retry=True
            )
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return False
            raise
        start = reply.history.events[0].workflow_execution_started_event_attributes
        subject = Subject("start", execution.workflow_id, start.workflow_type.name)
        purposes = [purpose_in(self.keys, payload) for payload in start.input.payloads]
        signature = self.keys.verify(subject, start.header.fields, purposes)
        if signature is None or start.original_execution_run_id != execution.run_id:
            return False
        return self.keys.nonces.start(signature.nonce, execution.run_id)


def _is_suspicious(error: BaseException | None) -> bool:
    return isinstance(error, RPCError) and error.status != RPCStatusCode.NOT_FOUND


def _not_found() -> RPCError:
    return RPCError("the workflow was not started by the owner", RPCStatusCode.NOT_FOUND, b"")
