"""The embedded Temporal server: started by the first command, stopped by the last."""

import contextlib
import json
import socket
import subprocess
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import psutil

from moorage.contracts.addresses import SEARCH_ATTRIBUTES
from moorage.runtime.binary import Progress, temporal_binary
from moorage.runtime.errors import Unavailable
from moorage.runtime.presence import Presence

HOST = "127.0.0.1"
UI_PORT = 8233

_RELEASE_SECONDS = 5
_PRAGMAS = ("journal_mode=WAL", "synchronous=NORMAL")
_SETTINGS = (
    # Without these two, every timer and retry takes at least a second.
    'history.timerProcessorMaxTimeShift="10ms"',
    "history.timerProcessorMaxPollRPS=1000",
)


@dataclass(frozen=True)
class Ports:
    grpc: int
    ui: int


class EmbeddedServer:
    """A share in the server of one state folder, for as long as the `with` block runs."""

    ports: Ports

    def __init__(
        self,
        folder: Path,
        environ: Mapping[str, str],
        progress: Progress = contextlib.nullcontext,
    ) -> None:
        self.folder = folder
        self.presence = Presence(folder)
        self.log = folder / "server.log"
        self._binary = temporal_binary(environ, progress)
        self._environ = environ
        self._database = str(folder / "state.db")
        self._note = folder / "ports.json"
        self._process: psutil.Process | None = None
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        """Returns while the server is still starting, so that the caller can do its imports."""
        self.presence.enter("command")
        self.revive()
        return self

    def __exit__(self, *exception: object) -> None:
        with self.presence.turn:
            self.presence.leave()
            if not self.presence.others():
                self._stop()

    @property
    def address(self) -> str:
        return f"{HOST}:{self.ports.grpc}"

    @property
    def ui(self) -> str:
        return f"http://{HOST}:{self.ports.ui}"

    def is_running(self) -> bool:
        if self._child:
            self._child.poll()  # Reaps it.
        return self._process is not None and self._is_server(self._process)

    def revive(self) -> None:
        """Join the running server, or start one: on the old port, where clients will retry."""
        with self.presence.turn:
            old = self._noted_ports()
            self._process = self._find() if old else None
            if old and self._process:
                self.ports = old
                return
            if old:
                _await_release(old.grpc)
            grpc, ui = (old.grpc, old.ui) if old else (0, UI_PORT)
            self.ports = Ports(*_free_ports(grpc, ui))
            self._note.write_text(json.dumps(asdict(self.ports)))
            self._start()

    def _noted_ports(self) -> Ports | None:
        """The note is written before a server starts, and removed only once it has stopped."""
        try:
            return Ports(**json.loads(self._note.read_text()))
        except (OSError, ValueError, TypeError):
            return None

    def _find(self) -> psutil.Process | None:
        return next(filter(self._is_server, psutil.process_iter()), None)

    def _is_server(self, process: psutil.Process) -> bool:
        """A process id may be reused, so the server is known by the database that it was given."""
        try:
            return {"start-dev", f"--db-filename={self._database}"} <= set(process.cmdline())
        except psutil.Error:
            return False

    def _start(self) -> None:
        command = [
            str(self._binary),
            *("server", "start-dev", f"--ip={HOST}", f"--db-filename={self._database}"),
            *(f"--port={self.ports.grpc}", f"--ui-port={self.ports.ui}", "--log-level=error"),
            *(f"--search-attribute={name}=Keyword" for name in SEARCH_ATTRIBUTES),
            *(f"--sqlite-pragma={pragma}" for pragma in _PRAGMAS),
            *(f"--dynamic-config-value={setting}" for setting in _SETTINGS),
        ]
        environ = {k: v for k, v in self._environ.items() if not k.startswith(("TEMPORAL", "OTEL"))}
        try:
            with self.log.open("wb") as log:
                self._child = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=self.folder,
                    env=environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"},
                    start_new_session=True,  # Ctrl-C in one terminal must not stop it for all.
                )
        except OSError as error:
            raise Unavailable(f"cannot run {self._binary}: {error.strerror}") from None
        self._process = psutil.Process(self._child.pid)

    def _stop(self) -> None:
        """Its writes are already committed, and a polite stop takes seconds."""
        self._process = self._process if self.is_running() else self._find()
        if self._process:
            with contextlib.suppress(psutil.NoSuchProcess):
                self._process.kill()
            while self.is_running():
                time.sleep(0.005)
        if self._child:
            self._child.wait()
        self._note.unlink(missing_ok=True)


def _await_release(port: int) -> None:
    """A killed server stops being listed a moment before its last thread lets go of its port."""
    deadline = time.monotonic() + _RELEASE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_server((HOST, port)):
            return
        time.sleep(0.02)


def _free_ports(*wishes: int) -> list[int]:
    """Each wish if it is free, else any free port."""
    with contextlib.ExitStack() as held:
        return [held.enter_context(_listen(wish)).getsockname()[1] for wish in wishes]


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError:
        return socket.create_server((HOST, 0))
