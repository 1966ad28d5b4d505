"""Real worker processes."""

import asyncio
import json

import requests

from moorage.runtime.ports import free_port
from tests.support.waiting import until


class Worker:
    def __init__(self, cli, heartbeat="3s", **environ):
        self.port = free_port()
        options = ("--heartbeat", heartbeat, "--health-port", self.port)
        self.process = cli.start("worker", *options, **environ)

    def health(self, path="/healthz"):
        assert self.process.poll() is None, self.process.stderr.read()
        with requests.Session() as session:
            session.trust_env = False
            try:
                return session.get(f"http://127.0.0.1:{self.port}{path}").status_code
            except requests.ConnectionError:
                return None

    async def healthy(self):
        await until(lambda: self.health() == 200)
        return self

    async def stop(self):
        """Gives all that it wrote."""
        self.process.terminate()
        return "".join(await asyncio.to_thread(self.process.communicate))


def entries(log):
    return [json.loads(line) for line in log.splitlines() if line.startswith("{")]
