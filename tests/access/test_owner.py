"""The owner's ways in, with the lines that `moorage serve` prints."""

import json

import pytest

from moorage.runtime.embedded.binary import temporal_binary
from tests.support.cli import finish
from tests.support.stacks import address, stack
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("access")]


def temporal(served, *arguments, **environ):
    command = [temporal_binary(), "workflow", *arguments]
    return finish(served.cli.spawn(command, **served.exports() | environ))


async def test_the_temporal_cli_starts_approves_and_cancels(served):
    def run(*arguments):
        result = temporal(served, *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def up(verb, workflow_id, **resources):
        document = json.dumps(stack("desk", **resources))
        return run(verb, "--type=Up", "--task-queue=moorage", "-w", workflow_id, "-i", document)

    def report():
        return run("query", "-w", "desk:record", "--name=report")

    assert '"outcome":"ready"' in up("execute", "first", old=address(), kept=address())
    up("start", "second", kept=address())
    await until(lambda: '"outcome":"needs_approval"' in report())
    run("signal", "-w", "second", "--name=approve")
    assert '"outcome":"ready"' in run("result", "-w", "second")
    assert served.live("desk") == ["kept"]

    up("start", "third", other=address())
    await until(lambda: '"outcome":"needs_approval"' in report())
    run("cancel", "-w", "third")
    assert '"outcome":"cancelled"' in run("result", "-w", "third")
    assert served.live("desk") == ["kept"]
    assert "third" in run("list")


def test_the_gateway_needs_its_token_and_says_what_it_cannot_sign(served):
    assert "export the lines" in temporal(served, "list", TEMPORAL_CONFIG_FILE="none").stderr
    cron = ("start", "--type=Reap", "--task-queue=moorage", "--cron=* * * * *")
    assert "takes no reset, schedule" in temporal(served, *cron).stderr


def test_commands_and_a_worker_run_with_the_export_lines(served):
    cli, exports = served.cli, served.exports()
    worker = cli.start("worker", **exports)
    assert any("Serving" in line for line in worker.stderr)

    file = cli.write(stack("lines", ip=address()))
    elsewhere = {"MOORAGE_HOME": str(cli.home / "elsewhere")}
    assert cli.run("up", file, **exports, **elsewhere).returncode == 0
    assert served.live("lines") == ["ip"]
    only_address = {"TEMPORAL_ADDRESS": exports["TEMPORAL_ADDRESS"]}
    assert "export the lines" in cli.run("status", **only_address, **elsewhere).stderr
    assert cli.run("down", "lines", "--yes", **only_address).returncode == 0
    assert served.live("lines") == []
    worker.terminate()
    assert finish(worker).returncode == 0


def test_a_lost_key_is_named_and_not_replaced(cli):
    assert cli.run("status").returncode == 0
    (cli.home / "simulated/key").unlink()

    result = cli.run("status")

    assert (result.returncode, cli.server()) == (1, None)
    assert "key is missing" in result.stderr
