"""Starts, finds and stops an autoscaler's workflow. None of this needs a running worker."""

from dataclasses import dataclass

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from moorage.model.autoscaling import AutoscalerCheckpoint, AutoscalerConfig, AutoscaleTask
from moorage.model.ids import memo
from moorage.model.resource import ResourceRef


def workflow_id(stack: str, ref: ResourceRef) -> str:
    """The id names the target, not the key, as a key has two targets during a replacement."""
    return f"{stack}/autoscaler/{ref.address}"


@dataclass(frozen=True)
class Running:
    config: AutoscalerConfig
    checkpoint: AutoscalerCheckpoint


async def find(client: Client, workflow: str) -> Running | None:
    try:
        found = await client.get_workflow_handle(workflow).describe()
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return None
        raise
    if found.status != WorkflowExecutionStatus.RUNNING:
        return None
    checkpoint = AutoscalerCheckpoint()
    for pending in found.raw_description.pending_activities:
        if beats := pending.heartbeat_details.payloads:
            [checkpoint] = await client.data_converter.decode(beats, [AutoscalerCheckpoint])
    return Running(await found.memo_value("config", type_hint=AutoscalerConfig), checkpoint)


async def start(client: Client, queue: str, task: AutoscaleTask) -> None:
    """Start the workflow, terminating any that is already running for the target."""
    await client.start_workflow(
        "Autoscaler",
        task,
        id=workflow_id(task.stack, task.config.ref),
        task_queue=queue,
        id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING,
        memo=memo(task.stack) | {"config": task.config},
        static_summary="Autoscale",
    )


async def end(client: Client, workflow: str) -> None:
    try:
        await client.get_workflow_handle(workflow).terminate(reason="the autoscaler was removed")
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
