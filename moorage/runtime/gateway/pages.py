"""The pages of the web UI, which exist only inside the `temporal` program.

Its UI answers any Host and cannot be told not to, so the real server runs without one. A second
dev server, empty and in memory, gives the pages.
"""

import asyncio
import contextlib
import subprocess
import time
from typing import Self

import psutil

from moorage.runtime.embedded.server import EmbeddedServer
from moorage.runtime.errors import Unavailable
from moorage.runtime.ports import HOST, free_port

_START_SECONDS = 60


class Pages:
    def __init__(self, server: EmbeddedServer) -> None:
        self._server = server
        self._process: subprocess.Popen[bytes] | None = None
        self._port = 0
        self._is_ready = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    async def address(self) -> str:
        if self._process is None or self._process.poll() is not None:
            self._port, self._is_ready = free_port(), False
            self._process = self._server.start_pages(free_port(), self._port)
        process, deadline = self._process, time.monotonic() + _START_SECONDS
        while not self._is_ready:
            if process.poll() is not None or time.monotonic() > deadline:
                raise Unavailable("their server did not start; see pages.log in the state folder")
            await asyncio.sleep(0.1)
            self._is_ready = _listens(process.pid, self._port)
        return f"http://{HOST}:{self._port}"


def _listens(pid: int, port: int) -> bool:
    """Connecting would not show whose port it is, and a stranger's pages could read the token."""
    with contextlib.suppress(psutil.Error):
        sockets = psutil.Process(pid).net_connections("tcp")
        return any(s.status == psutil.CONN_LISTEN and s.laddr == (HOST, port) for s in sockets)
    return False
