"""Connecting to the embedded server, or to a Temporal cluster."""

import asyncio
import contextlib
import functools
import logging
import time
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, cast

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.namespace.v1 import NamespaceConfig
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import (
    DescribeNamespaceRequest,
    DescribeTaskQueueRequest,
    UpdateNamespaceRequest,
)
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.converter import DataConverter
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import GrpcCompression, RPCError

from moorage.model.ids import STOCKOUTS_ID, TASK_QUEUE, memo
from moorage.runtime.access.keys import Keys
from moorage.runtime.access.service import SealedService
from moorage.runtime.client.compression import Compression, Converter
from moorage.runtime.client.queries import QueryRetries
from moorage.runtime.embedded.disk import require_room
from moorage.runtime.embedded.server import EmbeddedServer
from moorage.runtime.errors import Unavailable
from moorage.runtime.migration.needed import migrate_home

_RETENTION = timedelta(days=90)
_START_SECONDS = 60
_STARTS = 4
_ANSWER_SECONDS = 7
"""Longer than a dead worker's sticky queue can hold up a live one."""
_FRESH_SECONDS = 1


def data_converter() -> DataConverter:
    """Every client and worker converts payloads with this."""
    # The SDK calls the class twice for each workflow task, and one converter does for all.
    converter = cast(type[Converter], functools.cache(Converter))
    return DataConverter(payload_converter_class=converter, payload_codec=Compression())


async def connect_embedded(server: EmbeddedServer, **settings: Any) -> Client:
    return await with_key(await await_server(server, **settings), server.folder)


async def with_key(plain: Client, folder: Path) -> Client:
    """A client of the folder's server that acts as its owner."""
    keys = Keys(folder)
    config = plain.config()
    config["service_client"] = SealedService(plain.service_client, keys)
    owner = Client(**config)
    await migrate_home(plain, owner, folder)
    return owner


async def await_server(server: EmbeddedServer, **settings: Any) -> Client:
    """Waits for the server. One that lost a race for a port is started again."""
    runtime, starts = _runtime(), 1
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(RuntimeError, RPCError, TimeoutError):
            async with asyncio.timeout(_ANSWER_SECONDS):
                client = await _connect({"target_host": server.address, **settings}, runtime)
                await _keep_history(client)
                return client
        require_room(server.folder)
        if not server.is_running():
            if starts == _STARTS:
                break
            server.revive()
            starts += 1
        await asyncio.sleep(0.03)
    said = server.log.read_text(errors="replace").strip().splitlines() or ["it gave no reason"]
    raise Unavailable(
        f"the embedded Temporal server did not start: {said[-1]}", f"see {server.log}"
    )


async def connect_cluster(settings: Mapping[str, Any]) -> Client:
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            client = await _connect(settings, _runtime())
            await pollers(client)  # Proves the namespace and the credentials.
            return client
    except (RuntimeError, ValueError, RPCError, TimeoutError) as error:
        raise Unavailable(
            f"cannot reach Temporal at {settings['target_host']}: {_reason(error)}",
            "check TEMPORAL_ADDRESS and its other settings, or unset them to run embedded",
        ) from None


async def require_worker(client: Client) -> None:
    """Temporal lists a worker for minutes after its death, so one that is quiet must answer."""
    polls = (await pollers(client)).values()
    if not polls or (time.time() - max(polls) > _FRESH_SECONDS and not await _answers(client)):
        raise Unavailable(
            f"no worker is serving the task queue `{TASK_QUEUE}` in namespace "
            f"`{client.namespace}` at {client.service_client.config.target_host}",
            "start one with `moorage worker`",
        )


async def _connect(settings: Mapping[str, Any], runtime: Runtime) -> Client:
    settings = {**settings, "interceptors": [*settings.get("interceptors", []), QueryRetries()]}
    return await Client.connect(
        **settings,
        data_converter=data_converter(),
        runtime=runtime,
        # Large payloads are compressed already. Gzip's state for each message fragments the heap.
        grpc_compression=GrpcCompression.NONE,
    )


def _runtime() -> Runtime:
    """By default the SDK's core writes straight to the terminal."""
    logger = logging.getLogger("temporalio.core")
    logger.handlers = logger.handlers or [logging.NullHandler()]
    forwarding = LogForwardingConfig(logger)
    logs = LoggingConfig(LoggingConfig.default.filter, forwarding)
    return Runtime(telemetry=TelemetryConfig(logging=logs), worker_heartbeat_interval=None)


async def _keep_history(client: Client) -> None:
    """The dev server's own retention is one day."""
    service, namespace = client.workflow_service, client.namespace
    found = await service.describe_namespace(DescribeNamespaceRequest(namespace=namespace))
    if found.config.workflow_execution_retention_ttl.ToTimedelta() < _RETENTION:
        config = NamespaceConfig()
        config.workflow_execution_retention_ttl.FromTimedelta(_RETENTION)
        await service.update_namespace(UpdateNamespaceRequest(namespace=namespace, config=config))


async def pollers(client: Client) -> dict[str, float]:
    """When each worker last asked for work."""
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=TASK_QUEUE),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    queue = await client.workflow_service.describe_task_queue(request)
    return {each.identity: each.last_access_time.ToMilliseconds() / 1000 for each in queue.pollers}


async def _answers(client: Client) -> bool:
    """Whether a worker answers a query. The Stockouts workflow is a harmless one to ask."""
    with contextlib.suppress(RPCError, TimeoutError):
        async with asyncio.timeout(_ANSWER_SECONDS):
            stockouts = await client.start_workflow(
                "Stockouts",
                [],
                id=STOCKOUTS_ID,
                task_queue=TASK_QUEUE,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                memo=memo(),
            )
            await stockouts.query("stockouts")
            return True
    return False


def _reason(error: Exception) -> str:
    """The core reports a failure to connect as a dump of nested Rust values."""
    if isinstance(error, TimeoutError):
        return f"no answer in {_ANSWER_SECONDS} seconds"
    phrases = {
        "ConnectionRefused": "connection refused",
        "dns error": "the name was not found",
        "InvalidCertificate": "its certificate is not trusted",
    }
    return next((phrase for sign, phrase in phrases.items() if sign in str(error)), str(error))
