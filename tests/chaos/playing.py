"""One story, command by command."""

import asyncio
import contextlib
import inspect
import time

from moorage.sim.rules import StockRule
from tests.chaos import weather
from tests.chaos.authority import LOOK
from tests.chaos.layouts import LayoutAuditor
from tests.chaos.promises import Auditor, NotYet, Violation, is_outage
from tests.chaos.readings import live, offers, size
from tests.chaos.users import Client, Terminal
from tests.chaos.workloads import WorkloadAuditor
from tests.support.world import explain

_TRIES = 3
_TIME_TO_RENEW = 30
"""Seconds that must be left of a ttl for another home to remove it. Homes share no lock."""
_TIME_TO_EXPIRE = 15
"""Seconds after a ttl that was removed, in which a faulty expiry would show."""
_TIME_TO_MOVE = 480
"""Seconds for `keep` to notice and to move. Each kill can leave a pool unwatched for 2 minutes."""
_CUT_OFF = {"terminate": "terminated", "abandon": "edited in mid-run", "lose": "lost in mid-run"}


class Player(contextlib.ExitStack):
    def __init__(self, rig, story, outcomes):
        super().__init__()
        self._rig, self._story, self._outcomes = rig, story, outcomes
        self._features = story.features
        self.log = []
        """Each command with its times and its report, for whoever looks into a violation."""
        self.auditors, self._users = {}, {}
        for name in dict.fromkeys(command.document["name"] for command in story.commands):
            user = (Terminal if story.embedded else Client)(rig, name, story.features)
            self._users[name] = self.enter_context(user)
            self.auditors[name] = _auditor(rig, story, name)
        for auditor in self.auditors.values():
            auditor.rivals = [
                each.history for each in self.auditors.values() if each is not auditor
            ]
        self._reports, self._recorded = {}, set()
        self._due = None
        """When the first home's ttl runs out."""
        self._stockouts = []

    async def play(self, limit):
        steps = {
            "stockout": self._run_out,
            "interrupt": self._interrupt,
            "restock": self._restock,
            "await expiry": self._await_expiry,
            "await nodes": self._await_nodes,
            "await move": self._await_move,
            "await trial": self._await_trial,
            "await degraded": self._await_degraded,
            "await whole": self._await_whole,
            "await quiet": self._await_quiet,
        }
        self._features |= {"embedded"} if self._story.embedded else set()
        for command in self._story.commands:
            self.log.append({"command": command})
            auditor = self.auditors[command.document["name"]]
            try:
                async with asyncio.timeout(limit):
                    await steps.get(command.verb, self._obey)(command, auditor)
            except TimeoutError:
                raise Violation("it finishes", f"{command.verb} took {limit} s") from None
            for each in self.auditors.values():
                each.hold_losses()
        await asyncio.sleep(weather.LAG)
        for auditor in self.auditors.values():
            auditor.hold_remains(command.document, "deleted")

    async def _obey(self, command, auditor):
        name = command.document["name"]
        user = self._users[name]
        if self._due and command.verb == "up" and self._due - time.time() < _TIME_TO_RENEW:
            return
        self._features |= {"second home"} if command.home == 1 else set()
        report = self._reports[name] = await self._give(command, user, auditor)
        if report is None:
            if not command.before_upgrade:
                cut = "lost in mid-move" if command.counting_in else _CUT_OFF[command.stop]
                self._features.add(cut)
            auditor.excuse_unfinished()
        elif "ttl" in command.document:
            self._due = report.expires
        # Only a home that has something standing is sure to have a record.
        self._recorded.discard((name, command.home))
        if report and report.outcome == "ready":
            self._recorded.add((name, command.home))
        elif report and report.outcome == "deleted":
            self._recorded = {each for each in self._recorded if each[0] != name}

        if command.stop == "lose":
            self._features.add("lost state")
            await user.lose_home()
            auditor.excuse_unfinished()
        if command.stop == "lose" or not (report or command.stop == "abandon"):
            await asyncio.sleep(LOOK + 2)  # Its activities end, and what it began delivers.
        elif not report and self._story.embedded:
            await asyncio.sleep(LOOK)
        if not (
            command.hasty or command.stop == "lose" or (not report and command.stop == "abandon")
        ):
            await user.await_clean_up()
            if not self._is_expiring():
                outcome = report.outcome if report else "terminated"
                await _eventually(auditor.hold_remains, command.document, outcome)

    async def _give(self, command, user, auditor):
        name = command.document["name"]
        known = command.by_name and (name, command.home) in self._recorded
        target = name if known else command.document
        for _ in range(_TRIES):
            given = auditor.begin(self._rig.sim.elapsed, command.verb, command.document)
            if command.approval == "yes":
                given.approved_at = given.began
            self.log[-1]["given"] = given
            report = await user.give(command, target, given, auditor.take_stock)
            self._outcomes[report.outcome if report else "cut off"] += 1
            if report is None:
                return None
            self.log[-1]["report"] = report.model_dump(exclude_defaults=True)
            if command.verb == "up" and self._is_expiring():
                return report
            if "ttl" in command.document and report.expires and report.expires < time.time():
                self._features.add("expired before its report was read")
                auditor.hold_overtaken(command.document, report)
            else:
                auditor.hold_report(command.document, report, self._story.squatted)
            errors = [report.error, *(row.error for row in report.resources.values())]
            if report.outcome != "failed" or not any(map(is_outage, filter(None, errors))):
                break
            self._outcomes["given again after an outage"] += 1
            target = command.document
        else:
            raise Violation("it finishes", f"it failed {_TRIES} times: {explain(report)}")
        if report.outcome == "cancelled" and command.stop != "cancel":
            raise Violation("it finishes", "it was cancelled, and nobody asked")
        if report.outcome in ("no_capacity", "degraded") and command.must_fit:
            raise Violation("no false no-capacity", explain(report))
        return report

    def _is_expiring(self):
        """The ttl has overtaken the story, so only the losses can still be judged."""
        return bool(self._due) and time.time() > self._due

    async def _await_expiry(self, command, auditor):
        report = self._reports[self._story.name]
        if report.outcome != "ready":
            return  # An attempt that is kept may have a later expiry.
        if report.expires:
            await _until(auditor.is_gone)
            self._features.add("expired")
        elif not self._is_expiring():
            self._features.add("ttl removed in another home")
            await asyncio.sleep(self._due + _TIME_TO_EXPIRE - time.time())
            auditor.hold_losses()
            auditor.hold_remains(command.document, "ready")

    async def _await_nodes(self, command, auditor):
        """Its rival has gone, so it must grow back."""
        wanted = size(command.document["resources"]["gpus"])
        await _until(lambda: auditor.machines() == wanted)

    async def _run_out(self, command, auditor):
        place, machine = _market(command.document)
        self._stockouts.append(StockRule(place=place, type=machine, capacity=command.capacity))
        self._rig.sim.scenario.stock.append(self._stockouts[-1])

    async def _interrupt(self, command, auditor):
        if not self._rig.sim.interrupt(*_market(command.document), count=command.count):
            raise Violation("no false no-capacity", "spot was in stock, and none of it runs")

    async def _restock(self, command, auditor):
        """A rule that has ended stays, so that the audit knows what was short when."""
        for rule in self._stockouts:
            if command.capacity in (None, rule.capacity):
                rule.returns_after = rule.returns_after or self._rig.sim.elapsed

    async def _await_move(self, command, auditor):
        await _eventually(_hold, auditor.moved, "no move has begun", pause=0.2)

    async def _await_trial(self, command, auditor):
        def is_on_trial():
            return any(each.is_whole for each in live(auditor.moved()))

        await _eventually(_hold, is_on_trial, "no better pool is whole")
        await asyncio.sleep(LOOK)  # Until then, it may still be an attempt.

    async def _await_degraded(self, command, auditor):
        """It must say so once a heal has failed, and never go back to `ready`."""
        user, said = self._users[self._story.name], False

        async def hold():
            nonlocal said
            has_tried, report = bool(auditor.moved()), await user.status(command.home)
            if report is None or (said and report.outcome == "ready"):
                raise Violation("no false ready", "it is no longer degraded, with nothing in stock")
            auditor.hold_degraded("gpus", report)
            said = True
            _hold(lambda: has_tried, "no heal has been tried")

        await _eventually(hold)

    async def _await_whole(self, command, auditor):
        await _eventually(auditor.hold_whole, command.document, "gpus", command.capacity)

    async def _await_quiet(self, command, auditor):
        """The home that was moving it must not bring back what another has deleted."""
        await self._users[self._story.name].await_idle(command.home)
        await asyncio.sleep(LOOK)


def _auditor(rig, story, name):
    if story.has_manifests:
        return WorkloadAuditor(rig.cluster, name)
    return (LayoutAuditor if story.is_laid_out else Auditor)(rig.sim, name)


def _market(document):
    return offers(document["resources"]["gpus"], document)[0]


def _hold(condition, evidence):
    if not condition():
        raise NotYet("it keeps its GPUs", evidence)


async def _eventually(hold, *arguments, pause=1):
    deadline = time.monotonic() + _TIME_TO_MOVE
    while True:
        try:
            held = hold(*arguments)
            return await held if inspect.isawaitable(held) else held
        except NotYet:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(pause)


async def _until(condition):
    while not condition():
        await asyncio.sleep(2)
