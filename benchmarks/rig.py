"""A simulated cloud, an empty folder, and processes that can reach nothing but loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from moorage.model.base import Json
from moorage.runtime.embedded.binary import temporal_binary
from moorage.sim import Scenario, Simulator

TIME_LIMIT = 900


class Broken(Exception):
    """The work was not done, so there is nothing to measure."""


@dataclass(frozen=True)
class Finished:
    status: int
    seconds: float
    out: str
    err: str

    def checked(self) -> "Finished":
        if self.status:
            raise Broken(f"exit status {self.status}:\n{self.out[-2000:]}\n{self.err[-2000:]}")
        return self


class Process:
    """It leads a group of its own, and prints to files so that it never waits for a reader."""

    def __init__(self, command: list[str | Path], folder: Path, environ: dict[str, str]) -> None:
        logs = Path(tempfile.mkdtemp(prefix=".log-", dir=folder))
        self._out, self._err = logs / "out", logs / "err"
        self._began = time.monotonic()
        with self._out.open("w") as out, self._err.open("w") as err:
            self._child = subprocess.Popen(
                command,
                cwd=folder,
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        self.pid = self._child.pid

    def wait(self) -> Finished:
        # A wait with a timeout polls, and would round each time up by as much as 50 ms.
        limit = threading.Timer(TIME_LIMIT, self.kill)
        limit.start()
        try:
            status = self._child.wait()
        finally:
            limit.cancel()
        if (seconds := time.monotonic() - self._began) > TIME_LIMIT:
            raise Broken(f"{self._child.args!r} still ran after {TIME_LIMIT} s")
        return Finished(status, seconds, self._out.read_text(), self._err.read_text())

    def await_saying(self, words: str) -> None:
        while words not in self._err.read_text():
            if self._child.poll() is not None or time.monotonic() - self._began > TIME_LIMIT:
                raise Broken(f"{self._child.args!r} did not start:\n{self._err.read_text()}")
            time.sleep(0.1)

    def kill(self) -> None:
        if self._child.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
            self._child.wait()


class Rig:
    def __init__(self, sim: Simulator, folder: Path, proxy: str) -> None:
        self.sim, self.folder = sim, folder
        self._started: list[Process] = []
        # Built from nothing, so that no credential of this machine's is within reach.
        self.environ = sim.environment() | {
            "PATH": f"{temporal_binary().parent}{os.pathsep}{os.defpath}",
            "HOME": str(folder),
            "MOORAGE_HOME": str(folder / "moorage-home"),
            "TEMPORAL_VERSION_CHECK_DISABLED": "1",
            "CHECKPOINT_DISABLE": "1",
        }
        for name, value in {"http": proxy, "https": proxy, "no": "127.0.0.1,localhost"}.items():
            self.environ |= {f"{name}_proxy": value, f"{name.upper()}_PROXY": value}

    def write(self, name: str, document: Json) -> str:
        (self.folder / name).write_text(json.dumps(document, indent=1))
        return name

    def start(self, *command: str | Path) -> Process:
        self._started.append(Process(list(command), self.folder, self.environ))
        return self._started[-1]

    def moorage(self, *arguments: str) -> Process:
        return self.start(sys.executable, "-m", "moorage", *arguments)

    def up(self, stack: Json) -> Process:
        return self.moorage("up", self.write("stack.json", stack), "--yes", "--json")

    def stop(self) -> None:
        for process in self._started:
            process.kill()
        # A command that is killed leaves its embedded server behind.
        for other in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if other.environ().get("MOORAGE_HOME") == self.environ["MOORAGE_HOME"]:
                    other.kill()


@contextlib.contextmanager
def rigged(**scenario: Any) -> Iterator[Rig]:
    with (
        Simulator(Scenario.model_validate(scenario)) as sim,
        tempfile.TemporaryDirectory(prefix="moorage-bench-", ignore_cleanup_errors=True) as folder,
        socket.socket() as refuser,
    ):
        refuser.bind(("127.0.0.1", 0))  # It never listens.
        rig = Rig(sim, Path(folder), f"http://127.0.0.1:{refuser.getsockname()[1]}")
        try:
            yield rig
        finally:
            rig.stop()
