"""Playing stories against a rig, under audit."""

import asyncio
import contextlib
import itertools
import json
import random
from collections import Counter
from dataclasses import dataclass, field

from moorage.sim import Simulator
from moorage.sim.rules import Chaos
from tests.chaos import neighbours, weather
from tests.chaos.promises import Auditor, Violation, is_outage
from tests.chaos.rig import Rig
from tests.chaos.users import Client, Terminal
from tests.support.world import explain

LIMIT = 600
"""Seconds for one command and its clean-up."""
_TRIES = 3


@dataclass
class Tally:
    clean: int = 0
    violations: dict[str, Violation] = field(default_factory=dict)
    outcomes: Counter = field(default_factory=Counter)
    kills: Counter = field(default_factory=Counter)


@contextlib.contextmanager
def cloud_for(stories, scenario):
    """The neighbours move in before the weather turns."""
    chaos, scenario.chaos = scenario.chaos, Chaos()
    with Simulator(scenario) as sim:
        for story in stories:
            neighbours.plant(sim, story)
        sim.skip(5)
        sim.scenario.chaos = chaos
        yield sim


async def play(rig, story, tally, limit=LIMIT):
    auditor = Auditor(rig.sim, story.name)
    try:
        with (Terminal if story.embedded else Client)(rig, story.name) as user:
            report = None
            for command in story.commands:
                # Only a stack that has something standing is sure to have a record.
                known = command.by_name and report and report.outcome == "ready"
                target = story.name if known else command.document
                try:
                    async with asyncio.timeout(limit):
                        report = await _obey(rig, story, command, target, user, auditor, tally)
                except TimeoutError:
                    raise Violation("it finishes", f"{command.verb} took {limit} s") from None
        await asyncio.sleep(weather.LAG)
        auditor.hold_remains(command.document, "deleted")
    except Violation as violation:
        tally.violations[story.name] = violation
        print(f"{story.name}, command {story.commands.index(command) + 1}: {violation}", flush=True)
        ledger = json.dumps(rig.sim.ledger.as_json(), default=str)
        (rig.folder / "ledger.json").write_text(ledger)
    else:
        tally.clean += 1
        print(f"{story.name} is clean", flush=True)


async def _obey(rig, story, command, target, user, auditor, tally):
    for _ in range(_TRIES):
        auditor.begin(rig.now, command.verb, command.document)
        report = await user.give(command.verb, target, command.cancel_at)
        tally.outcomes[report.outcome] += 1
        auditor.hold_report(command.document, report, story.squatted)
        errors = [report.error, *(row.error for row in report.resources.values())]
        if report.outcome != "failed" or not any(map(is_outage, filter(None, errors))):
            break
        tally.outcomes["given again after an outage"] += 1
        target = command.document
    else:
        raise Violation("it finishes", f"{command.verb} failed {_TRIES} times: {explain(report)}")
    if report.outcome == "cancelled" and not command.cancel_at:
        raise Violation("it finishes", "it was cancelled, and nobody asked")
    if not command.hasty:
        await user.await_clean_up()
        auditor.hold_remains(command.document, report.outcome)
    return report


async def play_batch(stories, seed, folder, tally, *, at_once, calm=(80, 400)):
    """`calm` bounds the gap between kills, counted in writes' arrivals and applications."""
    slots = asyncio.Semaphore(at_once)

    async def in_turn(story):
        async with slots:
            await play(rig, story, tally)

    with cloud_for(stories, weather.random_weather(seed)) as sim:
        async with Rig(sim, folder) as rig:
            rig.watchers.append(_killer(rig, random.Random(seed), calm))
            await asyncio.gather(*map(in_turn, stories))
            tally.kills += rig.kills


def _killer(rig, dice, calm):
    """Each kill falls while a write is in flight, just before it is applied or just after."""
    moments, due = itertools.count(), dice.randint(*calm)

    def strike(moment, call):
        nonlocal due
        if next(moments) == due:
            due += dice.randint(*calm)
            rig.kill(dice.choice(["worker", "worker", "server"]))

    return strike
