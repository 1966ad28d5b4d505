"""A team's install: one Temporal server and `moorage worker` processes."""

import asyncio
import contextlib
from collections.abc import Sequence

import psutil
from temporalio.client import Client

from benchmarks.rig import TIME_LIMIT, Broken, Rig
from moorage.model.base import Json
from moorage.runtime.client.connection import data_converter
from moorage.runtime.client.stacks import Stacks
from moorage.runtime.embedded.binary import temporal_binary
from moorage.runtime.ports import free_port


async def start_server(rig: Rig, *settings: str) -> Client:
    port = free_port()
    rig.start(
        temporal_binary(),
        *("server", "start-dev", "--headless", "--ip=127.0.0.1", f"-p{port}"),
        *(f"--dynamic-config-value={setting}" for setting in settings),
    )
    address = rig.environ["TEMPORAL_ADDRESS"] = f"127.0.0.1:{port}"
    async with asyncio.timeout(60):
        while True:
            with contextlib.suppress(RuntimeError):
                return await Client.connect(address, data_converter=data_converter())
            await asyncio.sleep(0.2)


def start_worker(rig: Rig) -> psutil.Process:
    worker = rig.moorage("worker")
    worker.await_saying("Serving")
    return psutil.Process(worker.pid)


async def bring_up(client: Client, stacks: Sequence[Json], limit: float = TIME_LIMIT) -> None:
    """All at once. Raises `Broken` unless every one gets ready."""
    runs = [await Stacks(client).up(stack) for stack in stacks]
    async with asyncio.timeout(limit):
        # One at a time, as each is a long poll, and the server limits a namespace's long polls.
        reports = [await run.result() for run in runs]
    if failed := [report for report in reports if report.outcome != "ready"]:
        errors = [failed[0].error, *(row.error for row in failed[0].resources.values())]
        raise Broken(f"{len(failed)} stacks are not ready: {next(filter(None, errors), None)}")
