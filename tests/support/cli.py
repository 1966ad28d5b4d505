"""Running the real `moorage` command."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil


class Cli:
    """Commands that share one home and one simulated cloud. Leaving the block ends them all."""

    def __init__(self, folder, sim, **environ):
        self.folder = folder
        self.home = folder / "home"
        self.environ = {**os.environ, **sim.environment(), "MOORAGE_HOME": str(self.home)} | environ
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self._started:
            process.kill()
            process.communicate()
        for process in self._of_this_home():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def write(self, document, name="stack.json"):
        (self.folder / name).write_text(json.dumps(document))
        return name

    def start(self, *arguments, **environ):
        return self.spawn([sys.executable, "-m", "moorage", *map(str, arguments)], **environ)

    def spawn(self, command, **environ):
        process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=self.environ | environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            pipesize=2**19,  # A worker whose log nobody reads stops once the pipe is full.
        )
        self._started.append(process)
        return process

    def run(self, *arguments, **environ):
        return finish(self.start(*arguments, **environ))

    def server(self):
        """The embedded server that a command of this home started, if it runs."""
        for process in self._of_this_home():
            with contextlib.suppress(psutil.Error):  # It may end at any moment.
                if "start-dev" in process.cmdline():
                    return process
        return None

    def _of_this_home(self):
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if Path(process.environ().get("MOORAGE_HOME", "")).is_relative_to(self.home):
                    yield process


def finish(process):
    out, err = process.communicate(timeout=600)
    assert "Traceback" not in err, err
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)
