"""Temporal's API, as its descriptors give it."""

import contextlib
import re
from typing import Any

from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message
from temporalio.api.operatorservice.v1 import service_pb2 as operator
from temporalio.api.workflowservice.v1 import service_pb2 as workflow
from temporalio.service import RPCError, RPCStatusCode, ServiceClient
from zstandard import ZstdError

from moorage.runtime.access.messages import payloads_in
from moorage.runtime.access.service import SealedService
from moorage.runtime.client.compression import Compression

METHODS: dict[str, MethodDescriptor] = {
    f"/{service.full_name}/{method.name}": method
    for file in (workflow, operator)
    for service in file.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}
"""By gRPC path."""

_WORKERS = re.compile(r"Poll\w+TaskQueue")
_UNSIGNABLE = re.compile(r"ResetWorkflowExecution|CreateSchedule|StartActivityExecution")


def new_request(method: MethodDescriptor) -> Message:
    return message_factory.GetMessageClass(method.input_type)()


async def call(
    service: ServiceClient, method: MethodDescriptor, request: Any, **options: Any
) -> Any:
    """Raises `RPCError`. The reply's payloads are inflated, as Temporal's tools cannot do that."""
    if isinstance(service, SealedService) and (refusal := _refusal_reason(method, request)):
        raise RPCError(refusal, RPCStatusCode.FAILED_PRECONDITION, b"")
    is_operator = method.containing_service.name == "OperatorService"
    calls = service.operator_service if is_operator else service.workflow_service
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", method.name).lower()
    reply = await getattr(calls, name)(request, **options)
    for payload in payloads_in(reply):
        # A payload that cannot be inflated is shown as it is.
        with contextlib.suppress(ValueError, ZstdError, DecodeError):
            [inflated] = await Compression().decode([payload])
            if inflated is not payload:
                payload.CopyFrom(inflated)
    return reply


def _refusal_reason(method: MethodDescriptor, request: Any) -> str | None:
    """Why a call is refused: the server would act on it unsigned, and workers would ignore that."""
    if _WORKERS.fullmatch(method.name):
        return "a worker needs the key: give it the MOORAGE_HOME of `moorage serve`"
    is_batch = method.name == "StartBatchOperation"
    if is_batch and request.WhichOneof("operation") in (
        "termination_operation",
        "deletion_operation",
    ):
        return None
    is_cron = bool(getattr(request, "cron_schedule", None))
    if is_batch or is_cron or _UNSIGNABLE.fullmatch(method.name):
        return "moorage's embedded server takes no reset, schedule, or batch of signals or cancels"
    return None
