"""A race or a move of region leaves no loser, at whichever step it is killed or cancelled."""

import signal

import pytest

from moorage.sim import Scenario, Simulator
from tests.support.cli import Cli, finish
from tests.support.clock import fast_forward
from tests.support.stacks import ZONES, cluster, out, pool, stack
from tests.support.waiting import until

WEST, EAST = ZONES[0], ["us-east4-a", "us-east4-b"]
STEPS = ["clusters.create", "nodePools.create", "nodePools.delete", "clusters.delete"]


@pytest.mark.parametrize(
    ("blocks", "early"),
    [
        pytest.param(False, True, id="parallel-early"),
        pytest.param(False, False, id="parallel-silent"),
        pytest.param(True, True, id="blocking-early"),
        pytest.param(True, False, id="blocking-silent"),
    ],
)
@pytest.mark.slow
def test_killing_the_cli_at_each_create_and_delete_of_a_move_and_a_race(tmp_path, blocks, early):
    switches = {"stuck_create_blocks_cluster": blocks, "shortage_shows_early": early}
    gpus = pool([WEST, *EAST], placement={"race": 2})
    document = stack(main=cluster(locations=[WEST, EAST[0]]), gpus=gpus)
    commands, killed = [], []

    def kill(call):
        if call.applied:
            killed.append((call.name, call.place))
            commands[-1].kill()
            if {place for name, place in killed if name == "nodePools.create"} >= set(EAST):
                fast_forward(sim)

    def keep_from_winning_before_its_rival_exists(call):
        if call.place in EAST:
            sim.scenario.durations.node_pool = 3600

    with (
        Simulator(Scenario.quick(stock=out(WEST), gcp=switches)) as sim,
        Cli(tmp_path, sim) as cli,
    ):
        sim.before("nodePools.create", keep_from_winning_before_its_rival_exists, times=99)
        for step in STEPS:
            sim.after(step, kill, times=99)
        for _ in range(12):
            commands.append(cli.start("up", cli.write(document)))
            if (result := finish(commands[-1])).returncode != -signal.SIGKILL:
                break

        assert result.returncode == 0, result.stderr
        assert {name for name, _ in killed} == set(STEPS)
        assert {place for name, place in killed if name == "nodePools.create"} == {WEST, *EAST}
        assert [each.place for each in sim.ledger.created("gke.cluster")] == [WEST, EAST[0]]
        assert [each.place for each in sim.ledger.live("gke.cluster")] == EAST[:1]
        assert sorted(each.gpus for each in sim.ledger.live("gke.node_pool")) == [0, 1]


async def test_cancelling_a_race_leaves_no_racer_although_they_fill_later(any_gke):
    world = any_gke
    await world.ready(stack(main=cluster()))
    world.set(stock=out(ZONES[0]), durations={"node_pool": 600, "stockout": 2100})
    side_by_side = not world.sim.scenario.gcp.stuck_create_blocks_cluster
    run = await world.start(stack(main=cluster(), gpus=pool(ZONES, placement={"race": 3})))
    await until(lambda: len(world.ledger.writes("nodePools.create")) >= 3)
    await until(lambda: len(world.gpu_pools()) >= (3 if side_by_side else 1))

    await run.cancel()
    report = await run.result()
    assert report.outcome == "cancelled"
    assert len(report.cleanup) >= len(world.gpu_pools()) > 0

    world.set(durations={"node_pool": 0.2})  # A racer that was held up may still get its turn.
    world.sim.restock()
    world.sim.skip(2100)
    await world.cleaned("t")
    assert world.ledger.peak_gpus > 0
    assert (world.gpu_pools(), len(world.names("gke.cluster"))) == ([], 1)


async def test_cancelling_a_race_that_is_won_keeps_only_the_winner(world):
    world.set(durations={"delete": 600})
    gpus = pool(ZONES, placement={"race": 3})
    later = pool(gpu="nvidia-tesla-v100", after=["gpus"], placement={"wait": "1h"})
    world.set(stock=out("*", type="nvidia-tesla-v100"))
    run = await world.start(stack(main=cluster(), gpus=gpus, later=later))
    won = await world.row_when("t", "gpus", lambda row: row.state == "ready")

    await run.cancel()
    world.set(durations={"delete": 0.2})
    world.sim.skip(600)
    assert (await run.result()).outcome == "cancelled"
    await world.cleaned("t")

    assert [(each.name, each.gpus) for each in world.gpu_pools()] == [(won.outputs["name"], 1)]
