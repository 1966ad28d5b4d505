"""A drain that is cancelled, repeated or killed leaves no cordon, and takes no more nodes."""

import pytest

from moorage.sim import Scenario, Simulator
from tests.safety.draining.support import GKE, both, draining, slow
from tests.support.cli import Cli
from tests.support.waiting import until


@slow
@both
async def test_a_cancel_lifts_the_cordons(linked, site, cloud):
    await linked.ready(cloud.stack(nodes=2))
    for name, node in zip("ab", await site.joined(2), strict=True):
        await site.guarded(name, node)
    before = len(linked.ledger.writes())

    run = await linked.start(cloud.stack(nodes=1), yes=True)
    assert "for at most 15m" in (await draining(linked)).model_dump_json()
    assert len(site.cordoned()) == 1
    await run.cancel()
    await linked.report_when("t", lambda report: report.finished)

    assert (site.cordoned(), linked.ledger.writes()[before:]) == ([], [])


@slow
@both
@pytest.mark.parametrize("effect", [{"lose_reply": True}, {"land_after": 2}], ids=["lost", "late"])
async def test_a_repeated_removal_takes_no_more(linked, site, cloud, effect):
    await linked.ready(cloud.stack(nodes=3))
    nodes = await site.joined(3)
    await site.guarded("db", nodes[0])
    linked.set(durations={"delete": 3})
    linked.sim.inject(cloud.remove, **effect)

    await linked.ready(cloud.stack(nodes=1), yes=True)

    assert (await site.joined(1), linked.ledger.gpus) == (nodes[:1], 1)


@slow
async def test_after_a_kill_moorage_lifts_its_own_cordons_and_no_others(site, tmp_path):
    with Simulator(Scenario.quick(kubernetes=site.api.link)) as sim, Cli(tmp_path, sim) as cli:
        assert cli.run("up", cli.write(GKE.stack(nodes=3))).returncode == 0
        ours, taken_over, theirs = await site.joined(3)
        await site.guarded("db", ours)
        site.cordon(theirs)
        emptied = cli.write(GKE.stack(nodes=0, timeout="8s"))

        killed = cli.start("up", emptied, "--yes")
        await until(lambda: len(site.cordoned()) == 3)
        killed.kill()
        killed.wait()
        site.cordon(taken_over, on=False)
        site.cordon(taken_over)
        again = cli.run("up", emptied, "--yes")

        assert (again.returncode, "db-budget" in again.stderr) == (1, True), again.stderr
        assert (site.cordoned(), sim.ledger.gpus) == ([taken_over, theirs], 3)


@slow
async def test_a_run_with_nothing_to_do_lifts_the_cordons_of_a_killed_one(site, tmp_path):
    with Simulator(Scenario.quick(kubernetes=site.api.link)) as sim, Cli(tmp_path, sim) as cli:
        whole = cli.write(GKE.stack(), "whole.json")
        assert cli.run("up", whole).returncode == 0
        await site.guarded("db", *await site.joined(1))
        killed = cli.start("up", cli.write(GKE.stack(nodes=0)), "--yes")
        await until(site.cordoned)
        killed.kill()
        killed.wait()

        cli.run("cancel", "t")
        again = cli.run("up", whole)

        assert (again.returncode, site.cordoned(), sim.ledger.gpus) == (0, [], 1), again.stderr
