"""Opening the server's replies, and checking that each value is the one that was asked for."""

import contextlib
import json
from typing import Any

from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import EventType
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice import v1 as api
from temporalio.service import RPCError, RPCStatusCode

from moorage.runtime.access import messages
from moorage.runtime.access.keys import Keys, null

_FORGED = "Temporal gave an answer that no worker of this home made"


def check_reply(keys: Keys, request: Any, reply: Message, nonce: str) -> None:
    """Raises for a forged answer, fails a forged result, and drops a forged memo or heartbeat."""
    match reply:
        case api.QueryWorkflowResponse() if not reply.HasField("query_rejected"):
            _require(keys, reply.query_result, messages.answer(nonce))
        case api.GetWorkflowExecutionHistoryResponse():
            for event in reply.history.events:
                if event.event_type == EventType.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED:
                    _check_result(keys, request.execution, event)
        case api.ListWorkflowExecutionsResponse():
            for found in reply.executions:
                _check_memo(keys, found)
        case api.DescribeWorkflowExecutionResponse():
            run = reply.workflow_execution_info.execution.run_id
            _check_memo(keys, reply.workflow_execution_info)
            for pending in reply.pending_activities:
                own = messages.heartbeat(run, pending.activity_id)
                beats = pending.heartbeat_details.payloads
                if not all(purpose_in(keys, beat) == own for beat in beats):
                    pending.ClearField("heartbeat_details")


def open_reply(keys: Keys, reply: Message, *, for_display: bool) -> None:
    """Decrypt a reply in place. Payloads not sealed with this key are kept only for display."""
    for payload in messages.payloads_in(reply):
        opened = keys.open(payload)
        if opened is None and not for_display:
            payload.CopyFrom(null())
        elif opened and opened[0] is not payload:
            payload.CopyFrom(opened[0])
    if for_display:
        for failure in [part for part in messages.parts_of(reply) if isinstance(part, Failure)]:
            _restore_text(failure)


def _restore_text(failure: Failure) -> None:
    """The web UI would otherwise show only "Encoded failure"."""
    with contextlib.suppress(ValueError, KeyError, TypeError):  # It has none, or a stranger's.
        text = json.loads(failure.encoded_attributes.data)
        failure.message, failure.stack_trace = text["message"], text["stack_trace"]
        failure.ClearField("encoded_attributes")


def purpose_in(keys: Keys, sealed: Payload) -> str:
    opened = keys.open(sealed)
    return opened[1] if opened else ""


def _require(keys: Keys, answer: Any, expected: str) -> None:
    if [purpose_in(keys, payload) for payload in answer.payloads] != [expected]:
        raise RPCError(_FORGED, RPCStatusCode.DATA_LOSS, b"")


def _check_memo(keys: Keys, found: Any) -> None:
    execution, memo = found.execution, found.memo.fields
    for field in list(memo):
        expected = messages.memo(execution.workflow_id, field)
        if purpose_in(keys, memo[field]) != expected:
            del memo[field]


def _check_result(keys: Keys, execution: Any, event: HistoryEvent) -> None:
    results = event.workflow_execution_completed_event_attributes.result.payloads
    purposes = [purpose_in(keys, payload) for payload in results]
    match purposes[0].split(" ", 3) if len(purposes) == 1 else []:
        case ["result", _, run, execution.workflow_id] if execution.run_id in ("", run):
            return
    event.event_type = EventType.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED
    event.workflow_execution_failed_event_attributes.failure.message = _FORGED
