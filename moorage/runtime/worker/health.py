"""A worker's `GET /healthz`."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from temporalio.service import RPCError

from moorage.model.ids import TASK_QUEUE
from moorage.runtime.client.connection import pollers
from moorage.runtime.client.session import Session
from moorage.runtime.errors import Unavailable

_ANSWER_SECONDS = 3


@contextlib.contextmanager
def serving_health(session: Session, host: str, port: int) -> Iterator[None]:
    """Each answer passes through the worker's event loop, so a stuck one reads as unhealthy."""
    loop = asyncio.get_running_loop()

    class Handler(BaseHTTPRequestHandler):
        timeout = _ANSWER_SECONDS

        def do_GET(self) -> None:
            if self.path.partition("?")[0] != "/healthz":
                self._reply(HTTPStatus.NOT_FOUND, "try /healthz")
            elif problem := _ask(session, loop):
                self._reply(HTTPStatus.SERVICE_UNAVAILABLE, problem)
            else:
                self._reply(HTTPStatus.OK, "ok")

        def log_message(self, format: str, *args: object) -> None:
            return

        def _reply(self, status: HTTPStatus, words: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(f"{words}\n".encode())

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise Unavailable(f"cannot listen on {host}:{port}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def _ask(session: Session, loop: asyncio.AbstractEventLoop) -> str | None:
    answer = asyncio.run_coroutine_threadsafe(_health_problem(session), loop)
    try:
        return answer.result(_ANSWER_SECONDS)
    except (RPCError, TimeoutError):
        answer.cancel()
        return "no answer from Temporal"


async def _health_problem(session: Session) -> str | None:
    if not session.workers.is_polling(TASK_QUEUE):
        return "not polling"
    await pollers(session.client)
    return None
