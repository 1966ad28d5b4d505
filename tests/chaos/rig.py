"""One simulated cloud, Temporal server and worker for many runs, so that one kill hits them all."""

import asyncio
import contextlib
import multiprocessing
import os
import sys
import traceback
from collections import Counter

from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.service import RPCError

from moorage.runtime.client.connection import connect_embedded
from moorage.runtime.client.stacks import Stacks
from moorage.runtime.embedded.home import state_folder
from moorage.runtime.embedded.server import EmbeddedServer
from moorage.runtime.errors import Unavailable
from moorage.sim.ledger import Call
from tests.chaos import worker
from tests.chaos.workloads import Cluster
from tests.support.cli import Cli

# A worker is forked with its imports done, as they would cost more than all else that a kill does.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.chaos.worker"])


class Rig:
    def __init__(self, sim, folder, bugs=None, heartbeat=12, homes=1, workers=1, namespaces=()):
        """The first of the `homes` has so many `workers`, and the others have one each.

        Kubernetes runs if there are `namespaces` to make.
        """
        self.sim, self.folder = sim, folder
        self.kills = Counter()
        self.release = {}
        """The variables that make a command run the last release, once that is installed."""
        self.watchers = []
        """Each is called with "before" or "after" and a write, while the write's caller waits."""
        self._bugs, self._heartbeat = bugs or {}, heartbeat
        self._cli = Cli(folder, sim, GOGC="800")  # The server trades memory for CPU.
        self._exits = contextlib.ExitStack()
        self._namespaces = ["default"] * workers + [f"home-{n}" for n in range(1, homes)]
        self._workers = [None] * len(self._namespaces)
        self.cluster = Cluster(folder / "kubernetes", sim, namespaces) if namespaces else None

    async def __aenter__(self):
        self._exits.enter_context(self._cli)
        environ = self._cli.environ
        self._server = self._exits.enter_context(EmbeddedServer(state_folder(environ), environ))
        if self.cluster:
            self._exits.enter_context(self.cluster).on_write = self._tell_of_object
        self.homes = [await self._open(each) for each in dict.fromkeys(self._namespaces)]
        self.sim.before("*", lambda call: self._tell("before", call), times=sys.maxsize)
        self.sim.after("*", lambda call: self._tell("after", call), times=sys.maxsize)
        self._supervisor = asyncio.create_task(self._supervise())
        self._supervisor.add_done_callback(_tell_of_failure)
        return self

    async def __aexit__(self, *exception):
        self._supervisor.cancel()
        for process in filter(None, self._workers):
            process.kill()
            process.join()
        self._exits.close()

    def kill(self, victim, number=0):
        if process := self._workers[number] if victim == "worker" else self._cli.server():
            process.kill()
            self.kills[victim] += 1

    async def _open(self, namespace):
        client = await connect_embedded(self._server)
        if namespace != client.namespace:
            request = RegisterNamespaceRequest(namespace=namespace)
            request.workflow_execution_retention_period.FromSeconds(24 * 3600)
            await client.workflow_service.register_namespace(request, retry=True)
            client = await connect_embedded(self._server, namespace=namespace)
        return Stacks(client)

    def _tell_of_object(self, namespace):
        self._tell("after", Call(self.sim.elapsed, "kubernetes", "", namespace, True, {}))

    def _tell(self, moment, call):
        if call.write:
            for watcher in list(self.watchers):
                watcher(moment, call)

    async def _supervise(self):
        environ = {**os.environ, **self.sim.environment(), "TEMPORAL_ADDRESS": self._server.address}
        environ["MOORAGE_HOME"] = str(self._cli.home)  # The worker finds the key there.
        while True:
            if not self._server.is_running():
                self._server.revive()
                # On a busy machine it may be slow to answer, and must still be revived next time.
                with contextlib.suppress(Unavailable, RPCError):
                    await connect_embedded(self._server)
                if self._server.address != environ["TEMPORAL_ADDRESS"]:
                    print("The server lost its port, so no run can finish.", flush=True)
            for number, process in enumerate(self._workers):
                if not (process and process.is_alive()):
                    self._workers[number] = self._start_worker(self._namespaces[number], environ)
            await asyncio.sleep(0.3)

    def _start_worker(self, namespace, environ):
        own = {"TEMPORAL_NAMESPACE": namespace} | (self.cluster.environ if self.cluster else {})
        arguments = (environ | own, self.folder / f"{namespace}.log", self._heartbeat, self._bugs)
        process = _FORKS.Process(target=worker.work, args=arguments, daemon=True)
        process.start()
        return process


def _tell_of_failure(supervisor):
    if not supervisor.cancelled():
        print("Nothing that is killed will be started again, so no run can finish.", flush=True)
        traceback.print_exception(supervisor.exception())
