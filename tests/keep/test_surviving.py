"""A move finishes, though the worker or the server is killed around each of its writes."""

import asyncio
from collections import Counter
from itertools import product

import pytest

from moorage.sim import Scenario
from tests.chaos.files import spot_file
from tests.chaos.playing import Player
from tests.chaos.rig import Rig
from tests.chaos.stories import Command, Story, losing_spot, regaining_spot
from tests.chaos.sweep import Executioner
from tests.chaos.trials import LIMIT, cloud_for
from tests.keep.support import CLOUDS

pytestmark = pytest.mark.slow

MOVES = {
    "heal": ({"heal": "0s"}, losing_spot, "on-demand"),
    "return": ({"return": "4s", "trial": "1s"}, regaining_spot, "spot"),
}


def story_of(cloud, move, seed):
    name, (keep, beginning, destination) = f"{cloud}-{move}", MOVES[move]
    document = spot_file(name, cloud, seed, keep, shared=True)
    ending = [Command("await whole", document, capacity=destination), Command("down", document)]
    return Story(name, beginning(document) + ending)


def kill_during_move(name, player, executioner):
    """From the create of the new pool until the story's `down`."""
    has_begun = False

    def watch(moment, call):
        nonlocal has_begun
        if name in call.target:
            has_begun |= "moorage-move" in str(call.body)
            if has_begun and player.log[-1]["command"].verb != "down":
                executioner(moment, call)

    return watch


async def survive(victim, folder):
    stories = [story_of(*each, seed) for seed, each in enumerate(product(CLOUDS, MOVES))]
    folder.mkdir()
    with cloud_for(stories, Scenario.quick()) as sim:
        async with Rig(sim, folder, heartbeat=3) as rig:
            executioner = Executioner(rig, len(stories), victim, gather=8)
            players = {story.name: Player(rig, story, Counter()) for story in stories}
            rig.watchers += [kill_during_move(*each, executioner) for each in players.items()]
            await asyncio.gather(*(player.play(LIMIT) for player in players.values()))

        assert rig.kills[victim]
        # A return that is tried before the restock rightly fails, and is tried again.
        restocked = max(rule.returns_after or 0 for rule in sim.scenario.stock)
        for name, player in players.items():
            auditor = player.auditors[name]
            assert len([pool for pool in auditor.moved() if pool.made_at > restocked]) <= 1
            assert auditor.authorities["moved by keep"]
            struck = [(at, call) for at, call, _, target, _ in executioner.points if name in target]
            for moment, verb in product(["before", "after"], ["create", "delete"]):
                assert any(at == moment and verb in call.lower() for at, call in struck)


async def test_each_move_finishes_with_one_pool_left_and_none_made_twice(tmp_path):
    await asyncio.gather(*(survive(victim, tmp_path / victim) for victim in ("worker", "server")))
