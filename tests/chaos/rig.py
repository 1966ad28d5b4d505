"""One simulated cloud, Temporal server and worker for many runs, so that one kill hits them all."""

import asyncio
import contextlib
import multiprocessing
import os
import sys
from collections import Counter

from moorage.runtime.connection import connect_embedded
from moorage.runtime.home import state_folder
from moorage.runtime.server import EmbeddedServer
from moorage.runtime.stacks import Stacks
from tests.chaos import worker
from tests.support.cli import Cli

# A worker is forked with its imports done, as they would cost more than all else that a kill does.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.chaos.worker"])


class Rig:
    def __init__(self, sim, folder, bugs=None, heartbeat=12):
        self.sim, self.folder = sim, folder
        self.kills = Counter()
        self.watchers = []
        """Each is called with "before" or "after" and a write, while the write's caller waits."""
        self._bugs, self._heartbeat = bugs or {}, heartbeat
        self._cli = Cli(folder, sim, GOGC="800")  # The server trades memory for CPU.
        self._exits = contextlib.ExitStack()
        self._worker = None
        self.now = 0
        """The simulator's clock, as of its latest call."""

    async def __aenter__(self):
        self._exits.enter_context(self._cli)
        environ = self._cli.environ
        self._server = self._exits.enter_context(EmbeddedServer(state_folder(environ), environ))
        self.stacks = Stacks(await connect_embedded(self._server))
        self.sim.before("*", lambda call: self._tell("before", call), times=sys.maxsize)
        self.sim.after("*", lambda call: self._tell("after", call), times=sys.maxsize)
        self._supervisor = asyncio.create_task(self._supervise())
        return self

    async def __aexit__(self, *exception):
        self._supervisor.cancel()
        self._worker.kill()
        self._worker.join()
        self._exits.close()

    def kill(self, victim):
        if process := self._worker if victim == "worker" else self._cli.server():
            process.kill()
            self.kills[victim] += 1

    def _tell(self, moment, call):
        self.now = call.time
        if call.write:
            for watcher in list(self.watchers):
                watcher(moment, call)

    async def _supervise(self):
        environ = {**os.environ, **self.sim.environment(), "TEMPORAL_ADDRESS": self._server.address}
        environ["MOORAGE_HOME"] = str(self._cli.home)  # The worker finds the key there.
        while True:
            if not self._server.is_running():
                self._server.revive()
                await connect_embedded(self._server)
                if self._server.address != environ["TEMPORAL_ADDRESS"]:
                    print("The server lost its port, so no run can finish.", flush=True)
            if not (self._worker and self._worker.is_alive()):
                arguments = (environ, self.folder / "worker.log", self._heartbeat, self._bugs)
                self._worker = _FORKS.Process(target=worker.work, args=arguments, daemon=True)
                self._worker.start()
            await asyncio.sleep(0.3)
