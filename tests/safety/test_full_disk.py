"""A full disk under MOORAGE_HOME ends a command with its cause, and loses nothing."""

import contextlib
import json
import shutil
import subprocess

import psutil
import pytest

from moorage.sim import Scenario, Simulator
from tests.support.cli import Cli, finish
from tests.support.clock import fast_forward
from tests.support.stacks import endpoint, stack
from tests.support.waiting import until

pytestmark = pytest.mark.slow

TWO_IN_TURN = stack(first=endpoint(), second=endpoint(after=["first"]))


class Disk:
    def __init__(self, folder):
        self._ballast = folder / "ballast"

    def fill(self, leaving=0):
        with self._ballast.open("wb", buffering=0) as ballast:
            with contextlib.suppress(OSError):
                while True:
                    ballast.write(bytes(4096))
            ballast.truncate(ballast.tell() - leaving)

    def clear(self):
        self._ballast.unlink()


@pytest.fixture
def disk(tmp_path):
    """A small file system where the commands' home will be."""
    home = tmp_path / "home"
    home.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", home]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user cannot mount a tmpfs here")
    yield Disk(home)
    subprocess.run(["umount", "--lazy", home], check=True)


@pytest.fixture
def sim():
    """The first endpoint is not ready until the test moves the clock."""
    with Simulator(Scenario.quick(durations={"endpoint": 3600})) as sim:
        yield sim


@pytest.fixture
def cli(tmp_path, sim):
    with Cli(tmp_path, sim) as cli:
        yield cli


def endpoints(sim):
    return sorted(each.name for each in sim.ledger.live("sagemaker.endpoint"))


async def ending_of(process):
    await until(lambda: process.poll() is not None)
    return finish(process)


def assert_blames_the_disk(ended, cli, cause="No space left on device"):
    assert ended.returncode == 1
    assert f"cannot write its state in {cli.home / 'simulated'}: {cause}" in ended.stderr
    assert cli.server() is None


def assert_carries_on(cli, sim, file):
    fast_forward(sim)
    again = cli.run("up", file)
    assert again.returncode == 0, again.stderr
    assert endpoints(sim) == ["t-first", "t-second"]
    assert len(sim.ledger.created("sagemaker.endpoint")) == 2


@pytest.mark.parametrize("room", [0, 1_200_000], ids=["none", "too little for a new database"])
async def test_a_command_that_starts_with_no_room_says_so(disk, cli, sim, room):
    file = cli.write(TWO_IN_TURN)
    disk.fill(leaving=room)

    ended = await ending_of(cli.start("up", file, "--json"))

    assert_blames_the_disk(ended, cli)
    assert json.loads(ended.stdout)["outcome"] == "failed"
    disk.clear()
    assert_carries_on(cli, sim, file)


async def test_a_disk_that_fills_in_mid_run_ends_the_command(disk, cli, sim):
    file = cli.write(TWO_IN_TURN)
    up = cli.start("up", file)
    await until(lambda: endpoints(sim))

    disk.fill()

    assert_blames_the_disk(await ending_of(up), cli)
    disk.clear()
    assert_carries_on(cli, sim, file)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs Linux's prlimit")
async def test_a_server_that_alone_cannot_write_ends_the_command(cli, sim):
    file = cli.write(TWO_IN_TURN)
    up = cli.start("up", file)
    await until(lambda: endpoints(sim))

    cli.server().rlimit(psutil.RLIMIT_FSIZE, (100_000, 100_000))
    fast_forward(sim)

    assert_blames_the_disk(await ending_of(up), cli, "disk I/O error")
    assert_carries_on(cli, sim, file)


async def test_serve_ends_and_so_does_the_command_beside_it(disk, cli, sim):
    file = cli.write(TWO_IN_TURN)
    serve = cli.start("serve")
    assert "TEMPORAL_ADDRESS" in serve.stdout.readline()
    up = cli.start("up", file)
    await until(lambda: endpoints(sim))

    disk.fill()

    for ended in [await ending_of(serve), await ending_of(up)]:
        assert_blames_the_disk(ended, cli)
    disk.clear()
    assert_carries_on(cli, sim, file)


async def test_the_background_worker_waits_for_room_and_carries_on_unasked(disk, cli, sim):
    assert cli.run("up", cli.write(TWO_IN_TURN), "--detach").returncode == 0
    await until(lambda: endpoints(sim))

    disk.fill()

    await until(lambda: cli.server() is None)
    assert_blames_the_disk(await ending_of(cli.start("status", "t")), cli)
    assert endpoints(sim) == ["t-first"]
    fast_forward(sim)
    disk.clear()
    await until(lambda: endpoints(sim) == ["t-first", "t-second"])
