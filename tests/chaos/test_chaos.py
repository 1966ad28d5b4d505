"""A seeded sample of the random runs, and proof that each promise's check can fail."""

import asyncio

import pytest

from moorage.sim import Scenario
from tests.chaos.bugs import BUGS
from tests.chaos.files import changed, project_of
from tests.chaos.rig import Rig
from tests.chaos.stories import Command, Story, random_story
from tests.chaos.trials import Tally, cloud_for, play, play_batch
from tests.support.stacks import ZONES, address, endpoint, out, pool, stack
from tests.support.waiting import until

pytestmark = pytest.mark.slow

SAMPLE = range(8)


def story_to_break(promise, name):
    """The first zone never has stock, so a pool that is only there is short whenever it is seen."""
    shared = {"name": f"{name}-shared", "location": ZONES[0]}
    first_zone, second_zone = pool(ZONES[:1], cluster=shared), pool(ZONES[:2], cluster=shared)
    resources = {
        "nothing left": {"chat": endpoint()},
        "nothing destroyed without authority": {"gpus": second_zone | {"nodes": 2}},
        "no false ready": {"gpus": first_zone},
        "no false no-capacity": {"gpus": second_zone},
    }.get(promise, {"ingress": address()})
    document = stack(name, {"project": project_of(name)}, **resources)
    verbs = ["up", "up", "down"] if promise == "nothing lost" else ["up", "down"]
    commands = [Command(verb, document) for verb in verbs]
    if promise == "nothing destroyed without authority":
        commands.insert(1, Command("up", changed(document, "gpus", nodes=1), approval="none"))
    return Story(name, commands)


async def waits_to_see_its_create(rig, story):
    report = await rig.homes[0].status(story.name)
    return report and not report.finished and "to be visible" in report.model_dump_json()


async def test_a_sample_of_runs_keeps_every_promise(tmp_path):
    stories, tally = [random_story(seed) for seed in SAMPLE], Tally()

    await play_batch(stories, SAMPLE[0], tmp_path, tally, at_once=len(stories), calm=(40, 80))

    assert tally.violations == {}
    assert tally.clean == len(stories)
    assert tally.kills.total() > 0


async def test_each_planted_bug_is_caught_as_a_breach_of_its_own_promise(tmp_path):
    bugged = {promise: f"bug{number}x" for number, promise in enumerate(BUGS)}
    stories = [story_to_break(promise, name) for promise, name in bugged.items()]
    twins = [story_to_break(promise, f"no{name[3:]}") for promise, name in bugged.items()]
    scenario, tally = Scenario.quick(stock=out(ZONES[0]), durations={"stockout": 3}), Tally()

    with cloud_for(stories + twins, scenario) as sim:
        async with Rig(sim, tmp_path, bugged) as rig:
            *ending, endless = stories
            hanging = play(rig, endless, tally, limit=15)
            await asyncio.gather(hanging, *(play(rig, each, tally) for each in ending + twins))
            # A slow machine overruns the limit too, so see that the bug is what holds this run.
            await until(lambda: waits_to_see_its_create(rig, endless))

    assert {found.promise: name for name, found in tally.violations.items()} == bugged
    assert tally.clean == len(twins)
