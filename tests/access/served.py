"""A running `moorage serve`, as its owner and as another local user see it."""

import json
import re
import shlex
import threading

from temporalio.api.workflowservice.v1 import StartWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionStatus

from tests.support.stacks import address, stack
from tests.support.waiting import until


class Served:
    def __init__(self, cli, sim):
        self.cli, self.sim = cli, sim
        self.process = cli.start("serve", CI="")
        said = (re.search(r"web UI is at (\S+)", line) for line in self.process.stderr)
        self.link = next(filter(None, said))[1]
        self.ui, _, self.token = self.link.partition("/?token=")
        self.log = []  # A full pipe would stop the worker at its next line.
        threading.Thread(target=self.log.extend, args=[self.process.stderr], daemon=True).start()

    def exports(self):
        if not hasattr(self, "_exports"):
            lines = [self.process.stdout.readline() for _ in range(2)]
            self._exports = dict(shlex.split(line)[1].split("=", 1) for line in lines)
        return self._exports

    def run(self, *arguments, expect=0):
        result = self.cli.run(*arguments, "--json")
        assert result.returncode == expect, result.stderr
        return json.loads(result.stdout)

    def up(self, document, expect=0):
        return self.run("up", self.cli.write(document), expect=expect)

    def hold(self, name):
        """Gives the id of a run that waits for approval to delete `old`."""
        self.up(stack(name, old=address(), kept=address()))
        return self.up(stack(name, kept=address()), expect=4)["run"]

    def live(self, name):
        return live(self.sim, name)


def live(sim, name):
    names = (each.name for each in sim.ledger.live())
    return sorted(each.removeprefix(f"{name}-") for each in names if each.startswith(f"{name}-"))


async def stranger(cli):
    """A client with what any local user has: the port, from the list of processes."""
    port = re.search(r"--port=(\d+)", " ".join(cli.server().cmdline()))[1]
    return await Client.connect(f"127.0.0.1:{port}")


async def start_copy(client, started, workflow_id, workflow_type=None):
    request = StartWorkflowExecutionRequest(
        namespace="default",
        workflow_id=workflow_id,
        workflow_type={"name": workflow_type or started.workflow_type.name},
        task_queue={"name": "moorage"},
        input=started.input,
        header=started.header,
        memo=started.memo,
    )
    reply = await client.workflow_service.start_workflow_execution(request)
    return client.get_workflow_handle(workflow_id, run_id=reply.run_id)


async def is_refused(handle):
    """Waits for the run's end."""

    async def status():
        found = (await handle.describe()).status
        return found != WorkflowExecutionStatus.RUNNING and found

    ends = (WorkflowExecutionStatus.FAILED, WorkflowExecutionStatus.TERMINATED)
    return await until(status) in ends
