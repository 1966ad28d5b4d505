"""The clouds take spot machines back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from moorage.sim.ledger import Resource
from moorage.sim.rules import InterruptionRule, MachineRule, Offer
from moorage.sim.world import World


@dataclass(frozen=True)
class RunningMachine:
    name: str
    offer: Offer
    pool: Resource
    take_back: Callable[[], None]
    warn: Callable[[], None] = lambda: None
    """Tells its group that it is about to go."""


class Interrupter:
    """Use it under the world's lock."""

    def __init__(self, world: World, machines: Callable[[], list[RunningMachine]]) -> None:
        self._world, self._machines = world, machines
        self._warned: set[str] = set()
        for rule in world.scenario.interruptions:
            world.clock.keep_trying(partial(self._schedule_once_running, rule))

    def interrupt(self, rule: InterruptionRule) -> int:
        """Give notice now, whatever the rule's `after`, and say to how many machines."""
        chosen = self._matching(rule)[: rule.count]
        names = {machine.name for machine in chosen}
        self._warned |= names
        if rule.lasts:
            self._world.market.withhold(_spot(rule), rule.notice + rule.lasts)
        if rule.notice:
            for machine in chosen:
                machine.warn()
            self._world.clock.after(rule.notice, partial(self._take_back, names))
        else:
            self._take_back(names)
        return len(chosen)

    def _schedule_once_running(self, rule: InterruptionRule) -> bool:
        if is_running := bool(self._matching(rule)):
            self._world.clock.after(rule.after, partial(self.interrupt, rule))
        return is_running

    def _matching(self, rule: InterruptionRule) -> list[RunningMachine]:
        spot = _spot(rule)
        return [
            each
            for each in self._machines()
            if spot.matches(each.offer) and each.name not in self._warned
        ]

    def _take_back(self, names: set[str]) -> None:
        """Some may have been deleted during their notice."""
        self._warned -= names
        for machine in self._machines():
            if machine.name in names:
                self._world.records.record_interruption(machine.pool, machine.name)
                machine.take_back()


def _spot(rule: InterruptionRule) -> MachineRule:
    return MachineRule(place=rule.place, type=rule.type, capacity="spot")
