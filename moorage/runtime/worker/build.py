"""Putting workflows and activities together into a Temporal worker."""

import dataclasses
from datetime import timedelta
from functools import partial
from importlib.metadata import version

from temporalio.client import Client
from temporalio.converter import DefaultFailureConverterWithEncodedAttributes
from temporalio.worker import Interceptor, UnsandboxedWorkflowRunner, Worker, WorkflowRunner

from moorage.activities.providers.registry import Registry
from moorage.activities.routing import Router
from moorage.activities.state.store import StateStore
from moorage.activities.support.context import ActivityContext
from moorage.activities.support.redaction import Redaction
from moorage.activities.support.secrets import Secrets
from moorage.runtime.access.activities import ActivityCheck
from moorage.runtime.access.codec import Sealing
from moorage.runtime.access.service import SealedService
from moorage.runtime.access.workflows import CheckedInstance
from moorage.runtime.runners import InterruptibleInstance, WrappingRunner
from moorage.runtime.worker.catalog import ACTIVITIES, WORKFLOWS
from moorage.runtime.worker.early_events import EvictedIfAhead
from moorage.runtime.worker.json_log import ActivityLog

# The sandbox guards only the modules that it imports afresh for each run. Ours keep no global
# state, so that would buy nothing, and the replay tests hold them to determinism.
RUNNER = WrappingRunner(UnsandboxedWorkflowRunner(), InterruptibleInstance)

# A polling activity is only a sleeping coroutine. Have enough slots that none starves a write.
_ACTIVITY_SLOTS = 10_000

# Left to itself, the SDK makes an id by hashing every module that is loaded.
_BUILD = f"moorage-{version('moorage')}"


def build_worker(
    client: Client,
    queue: str,
    registry: Registry | None,
    *,
    embedded: bool,
    heartbeat: float | None = None,
    runner: WorkflowRunner = RUNNER,
) -> Worker:
    """A worker for one task queue. Without a registry it runs workflows and cannot reach a cloud.

    An embedded worker sends each stack's activities to that stack's own queue. It runs few polling
    activities and has a user watching, so it can afford a short `heartbeat`. A shared worker may
    run thousands.
    """
    heartbeat = heartbeat or (5 if embedded else 20)
    router = Router(client, embedded=embedded, heartbeat=heartbeat)
    redaction = Redaction(registry.secrets if registry else Secrets({}))
    store = StateStore(redaction.applied_to(client))
    context = [ActivityContext(registry, store, embedded=embedded)] if registry else []
    checks: list[Interceptor] = []
    if isinstance(service := client.service_client, SealedService):
        client = _with_sealing_codec(client, service)
        runner = WrappingRunner(runner, partial(CheckedInstance, keys=service.keys))
        checks = [ActivityCheck(service.keys)]

    def drop_from_cache(run_id: str) -> None:
        worker._bridge_worker.request_workflow_eviction(run_id)  # The SDK has no public way.

    worker = Worker(
        client,
        task_queue=queue,
        workflows=WORKFLOWS,
        activities=[router.route, *(ACTIVITIES if registry else [])],
        no_remote_activities=registry is None,
        workflow_runner=WrappingRunner(
            runner, partial(EvictedIfAhead, drop_from_cache=drop_from_cache)
        ),
        build_id=_BUILD,
        interceptors=[*checks, ActivityLog(), redaction, *context],
        max_concurrent_activities=_ACTIVITY_SLOTS,
        # The SDK would retry an oversized payload for ever. The server ends the run and says why.
        disable_payload_error_limit=True,
        # An activity hears of its cancellation only in the reply to a heartbeat.
        max_heartbeat_throttle_interval=timedelta(seconds=heartbeat / 5),
        # The default leaves a dead worker's workflows stalled for ten seconds.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1 if embedded else 5),
    )
    return worker


def _with_sealing_codec(client: Client, service: SealedService) -> Client:
    """A worker's tasks do not pass through the client's service, so a codec seals them."""
    config, converter = client.config(), client.data_converter
    assert converter.payload_codec
    codec = Sealing(service.keys, converter.payload_codec)
    # A failure's text can quote the cloud, so it goes into a payload, which is sealed.
    failures = DefaultFailureConverterWithEncodedAttributes
    config["data_converter"] = dataclasses.replace(
        converter, payload_codec=codec, failure_converter_class=failures
    )
    config["service_client"] = service.plain
    return Client(**config)
