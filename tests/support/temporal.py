"""A real Temporal server, in memory, with a namespace for each test."""

import atexit
import functools
import os
import socket
import subprocess
import tempfile
import uuid
from datetime import timedelta

from google.protobuf.duration_pb2 import Duration
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client

from moorage.runtime.client.connection import data_converter
from moorage.runtime.embedded.binary import temporal_binary
from moorage.runtime.embedded.launch import launch_command
from moorage.runtime.ports import free_port
from tests.support.waiting import until

SETTINGS = (
    'history.timerProcessorMaxTimeShift="10ms"',
    "history.timerProcessorMaxPollRPS=1000",
    "matching.numTaskqueueReadPartitions=1",
    "matching.numTaskqueueWritePartitions=1",
    "worker.perNamespaceWorkerCount=0",
)


def closed_port():
    """It refuses connections. It stays bound, or a server that once had it could take it back."""
    return _unlistening().getsockname()[1]


@functools.cache
def _unlistening():
    bound = socket.socket()
    bound.bind(("127.0.0.1", 0))
    atexit.register(bound.close)
    return bound


async def histories(client, *, once_they_hold=b""):
    """Serialised, a history holds its payloads as plain JSON, unless they are large.

    A new workflow is listed only after a moment, so what should be there is waited for.
    """

    async def read():
        found = [each async for each in client.list_workflows().map_histories()]
        text = b"".join(event.SerializeToString() for each in found for event in each.events)
        return once_they_hold in text and text

    return await until(read)


async def events(handle, kind):
    attributes = f"{kind}_event_attributes"
    history = await handle.fetch_history()
    return [getattr(event, attributes) for event in history.events if event.HasField(attributes)]


class TemporalServer:
    def __init__(self, *settings):
        self._settings = (*SETTINGS, *settings)

    def __enter__(self):
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        self._log = tempfile.TemporaryFile("w+")
        self._process = subprocess.Popen(
            [
                *launch_command(temporal_binary()),
                *("server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}"),
                *(f"--dynamic-config-value={setting}" for setting in self._settings),
            ],
            env=os.environ | {"GOGC": "400"},  # Memory is cheaper than CPU here.
            stdout=subprocess.DEVNULL,
            stderr=self._log,
        )
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()
        self._log.close()

    def _last_words(self):
        self._log.seek(0)
        return self._log.read()[-20_000:]

    async def namespace(self):
        """A client of a new, empty namespace."""
        name = f"test-{uuid.uuid4().hex[:8]}"
        retention = Duration(seconds=int(timedelta(days=1).total_seconds()))

        async def register():
            assert self._process.poll() is None, f"the server has exited: {self._last_words()}"
            try:
                client = await Client.connect(
                    self.address, namespace=name, data_converter=data_converter()
                )
            except RuntimeError:
                return None
            await client.workflow_service.register_namespace(
                RegisterNamespaceRequest(
                    namespace=name, workflow_execution_retention_period=retention
                ),
                retry=True,
            )
            return client

        return await until(register)
