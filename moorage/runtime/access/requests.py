"""Signing and sealing a client's requests."""

from collections.abc import Sequence
from typing import Any

from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload
from temporalio.api.workflowservice import v1 as api

from moorage.runtime.access import messages
from moorage.runtime.access.keys import ENCODING, Keys, Subject


def seal_request(keys: Keys, request: Message) -> str:
    """Sign and encrypt a request in place. Returns the nonce if it is a start or a query."""
    nonce = _sign(keys, request)
    for payload in messages.payloads_in(request):
        if payload.metadata.get("encoding") != ENCODING:
            payload.CopyFrom(keys.seal(payload, ""))
    return nonce


def cancelling_signal(
    cancel: api.RequestCancelWorkflowExecutionRequest,
) -> api.SignalWorkflowExecutionRequest:
    signal = api.SignalWorkflowExecutionRequest(
        namespace=cancel.namespace,
        workflow_execution=cancel.workflow_execution,
        signal_name=messages.CANCEL,
        identity=cancel.identity,
        request_id=cancel.request_id,
    )
    signal.input.payloads.append(messages.text(cancel.reason))
    return signal


def _sign(keys: Keys, request: Message) -> str:
    match request:
        case api.StartWorkflowExecutionRequest():
            return _sign_start(keys, request)
        case api.SignalWithStartWorkflowExecutionRequest():
            nonce = _sign_start(keys, request)
            subject = Subject("signal", request.workflow_id, request.signal_name)
            _add_header(keys, subject, request.header, request.signal_input.payloads)
            return nonce
        case api.SignalWorkflowExecutionRequest():
            subject = Subject("signal", request.workflow_execution.workflow_id, request.signal_name)
            _add_header(keys, subject, request.header, request.input.payloads)
        case api.QueryWorkflowRequest():
            query = request.query
            subject = Subject("query", request.execution.workflow_id, query.query_type)
            return _add_header(keys, subject, query.header, query.query_args.payloads)
    return ""


def _sign_start(keys: Keys, start: Any) -> str:
    for field, payload in start.memo.fields.items():
        payload.CopyFrom(keys.seal(payload, messages.memo(start.workflow_id, field)))
    subject = Subject("start", start.workflow_id, start.workflow_type.name)
    return _add_header(keys, subject, start.header, start.input.payloads)


def _add_header(keys: Keys, subject: Subject, header: Any, arguments: Sequence[Payload]) -> str:
    signature, value = keys.sign(subject, len(arguments))
    header.fields[subject.header].CopyFrom(value)
    for payload, purpose in zip(arguments, signature.purposes(len(arguments)), strict=True):
        payload.CopyFrom(keys.seal(payload, purpose))
    return signature.nonce
