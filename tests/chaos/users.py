"""Two ways to give a command: as a client of the shared server, or as a real `moorage` process."""

import asyncio
import contextlib
import json
import random
import signal

from temporalio.service import RPCError

from moorage.contracts.blueprint import RunOptions
from moorage.contracts.report import Report
from tests.chaos.promises import Violation
from tests.support.cli import Cli


class User:
    def __init__(self, rig, name):
        self._rig, self._name = rig, name

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        return None

    @contextlib.contextmanager
    def _at_write(self, number, act):
        """Call `act` when the cloud has applied that many of the stack's writes."""
        writes = []

        def watch(moment, call):
            if moment == "after" and self._name in call.target:
                writes.append(call)
                if len(writes) == number:
                    act()

        self._rig.watchers.append(watch)
        try:
            yield
        finally:
            self._rig.watchers.remove(watch)


class Client(User):
    async def give(self, verb, target, cancel_at):
        loop, start = asyncio.get_running_loop(), getattr(self._rig.stacks, verb)

        async def cancel():
            await due.wait()
            await _insist(run.cancel)

        due = asyncio.Event()
        with self._at_write(cancel_at, lambda: loop.call_soon_threadsafe(due.set)):
            run = await _insist(start, target, RunOptions(yes=True))
            cancelling = asyncio.create_task(cancel())
            try:
                return await _insist(run.result)
            finally:
                cancelling.cancel()

    async def await_clean_up(self):
        while (report := await _insist(self._rig.stacks.status, self._name)) and report.cleanup:
            await asyncio.sleep(3)


class Terminal(User):
    """Each command is killed, or has its server killed, at a write, and is then given again."""

    def __enter__(self):
        folder = self._rig.folder / self._name
        folder.mkdir()
        self._cli, self._dice = Cli(folder, self._rig.sim), random.Random(self._name)
        return self

    def __exit__(self, *exception):
        self._cli.__exit__()

    async def give(self, verb, target, cancel_at):
        arguments = [verb, target if isinstance(target, str) else self._cli.write(target)]
        victim = self._dice.choice(["CLI", "CLI", "embedded server"])
        cancels = []

        def interrupt():
            if cancel_at:
                cancels.append(self._cli.start("cancel", self._name))
            elif doomed := process if victim == "CLI" else self._cli.server():
                doomed.kill()
                self._rig.kills[victim] += 1

        with self._at_write(cancel_at or self._dice.randint(1, 3), interrupt):
            while True:
                process = self._cli.start(*arguments, "--yes", "--json")
                out, err = await asyncio.to_thread(process.communicate)
                if process.returncode != -signal.SIGKILL:
                    break
        for cancel in cancels:  # Or it could strike the next command.
            await asyncio.to_thread(cancel.communicate)
        if "Traceback" in err or not out or json.loads(out)["stack"] is None:
            raise Violation("it finishes", f"exit {process.returncode}: {err[-1500:]}")
        return Report.model_validate_json(out)

    async def await_clean_up(self):
        """An embedded command stays until its losers are gone."""


async def _insist(request, *arguments):
    """The server may be down just now."""
    while True:
        with contextlib.suppress(RPCError):
            return await request(*arguments)
        await asyncio.sleep(1)
