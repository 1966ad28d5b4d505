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

from moorage.model.ids import SEARCH_ATTRIBUTES
from moorage.runtime.access.files import KEY, LINK, NONCES, make_key
from moorage.runtime.embedded.binary import Progress, temporal_binary
from moorage.runtime.embedded.database import discard_if_unused
from moorage.runtime.embedded.launch import launch_command
from moorage.runtime.embedded.locks import Presence
from moorage.runtime.embedded.older_processes import stop_older_commands
from moorage.runtime.errors import Unavailable
from moorage.runtime.gateway.profile import PROFILE
from moorage.runtime.ports import HOST, free_port

_NOTE = "ports.json"
_RELEASE_SECONDS = 5
_PRAGMAS = ("journal_mode=WAL", "synchronous=NORMAL")
_SETTINGS = (
    # Without these two, every timer and retry takes at least a second.
    'history.timerProcessorMaxTimeShift="10ms"',
    "history.timerProcessorMaxPollRPS=1000",
    # By default a busy workflow refuses a second query, and the SDK sends it again a second later.
    # The answers travel in one message of at most 4 MB, so only a few may wait.
    "history.MaxBufferedQueryCount=4",
)
# Any web page can post to the HTTP API, and it cannot be turned off. No Host matches this name.
_NO_HTTP_API = 'frontend.httpAllowedHosts=["no host"]'
_PAGES = "--namespace=moorage-pages"


@dataclass(frozen=True)
class Ports:
    grpc: int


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
        self._note = folder / _NOTE
        self._pages_log = folder / "pages.log"
        self.stopped_daemons: list[tuple[str, dict[str, str]]] = []
        """The stack and environment of each older background worker that needs a successor."""
        self._process: psutil.Process | None = None
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        """Returns while the server is still starting, so that the caller can do its imports."""
        with self.presence.turn:
            if not (self.folder / KEY).exists():
                self._make_key()
            if not self.presence.others():
                (self.folder / LINK).unlink(missing_ok=True)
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

    def is_running(self) -> bool:
        if self._child:
            self._child.poll()  # Reaps it.
        return self._process is not None and self._is_server(self._process)

    def revive(self) -> None:
        """Join the running server, or start one: on the old port, where clients will retry."""
        with self.presence.turn:
            old = noted_ports(self.folder)
            self._process = self._find() if old else None
            if old and self._process:
                self.ports = old
                return
            if old:
                _await_release(old.grpc)
            self.ports = Ports(free_port(old.grpc if old else 0))
            self._note.write_text(json.dumps(asdict(self.ports)))
            self._start()

    def start_pages(self, port: int, ui_port: int) -> "subprocess.Popen[bytes]":
        """An empty server with a web UI."""
        self._stop_pages()
        return self._run([_PAGES, f"--port={port}", f"--ui-port={ui_port}"], self._pages_log)

    def _make_key(self) -> None:
        """A server that an older moorage started has an open web UI, so it is started anew."""
        if not (self.folder / NONCES).exists():
            self.stopped_daemons = stop_older_commands(self.presence)
            if noted_ports(self.folder):
                self._kill()
            make_key(self.folder, has_state=Path(self._database).exists())

    def _find(self) -> psutil.Process | None:
        return next(filter(self._is_server, psutil.process_iter()), None)

    def _is_server(self, process: psutil.Process) -> bool:
        """A process id may be reused, so the server is known by the database that it was given."""
        try:
            return {"start-dev", f"--db-filename={self._database}"} <= set(process.cmdline())
        except psutil.Error:
            return False

    def _start(self) -> None:
        discard_if_unused(Path(self._database))
        flags = [
            *(f"--db-filename={self._database}", f"--port={self.ports.grpc}", "--headless"),
            *(f"--search-attribute={name}=Keyword" for name in SEARCH_ATTRIBUTES),
            *(f"--sqlite-pragma={pragma}" for pragma in _PRAGMAS),
            *(f"--dynamic-config-value={setting}" for setting in _SETTINGS),
        ]
        self._child = self._run(flags, self.log)
        self._process = psutil.Process(self._child.pid)

    def _run(self, flags: list[str], log: Path) -> "subprocess.Popen[bytes]":
        command = [
            *launch_command(self._binary),
            *("server", "start-dev", f"--ip={HOST}", "--log-level=error"),
            *(f"--dynamic-config-value={_NO_HTTP_API}", *flags),
        ]
        environ = {k: v for k, v in self._environ.items() if not k.startswith(("TEMPORAL", "OTEL"))}
        try:
            with log.open("wb") as output:
                return subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd=self.folder,
                    env=environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"},
                    start_new_session=True,  # Ctrl-C in one terminal must not stop it for all.
                )
        except OSError as error:
            raise Unavailable(f"cannot run {self._binary}: {error.strerror}") from None

    def _kill(self) -> None:
        """Kill the server. Its writes are already committed, and a graceful stop takes seconds."""
        self._process = self._process if self.is_running() else self._find()
        if self._process:
            with contextlib.suppress(psutil.NoSuchProcess):
                self._process.kill()
            while self.is_running():
                time.sleep(0.005)
        if self._child:
            self._child.wait()

    def _stop(self) -> None:
        self._kill()
        self._stop_pages()
        for file in (self._note, self.folder / LINK, self.folder / PROFILE):
            file.unlink(missing_ok=True)

    def _stop_pages(self) -> None:
        """Stop the web UI's page server, which a killed command leaves behind."""
        if self._pages_log.exists():
            for process in psutil.process_iter():
                with contextlib.suppress(psutil.Error):
                    if _PAGES in process.cmdline() and self.folder.samefile(process.cwd()):
                        process.kill()
            self._pages_log.unlink()


def noted_ports(folder: Path) -> Ports | None:
    """The ports file is written before a server starts, and removed only once it has stopped."""
    try:
        return Ports(json.loads((folder / _NOTE).read_text())["grpc"])
    except (OSError, ValueError, TypeError, KeyError):
        return None


def _await_release(port: int) -> None:
    """A killed server stops being listed a moment before its last thread lets go of its port."""
    deadline = time.monotonic() + _RELEASE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_server((HOST, port)):
            return
        time.sleep(0.02)
