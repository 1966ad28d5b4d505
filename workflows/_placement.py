"""Getting one resource onto whichever of its candidates has capacity."""

import asyncio
import contextlib
from collections.abc import Callable

from temporalio import workflow
from temporalio.exceptions import FailureError

from moorage.decisions.backoff import cycle_pause
from moorage.decisions.budget import redeployed
from moorage.decisions.roles import still_kept
from moorage.decisions.statuses import settle_row
from moorage.decisions.verdict import describe, verdict, warnings_after_success
from moorage.model.base import Json
from moorage.model.children import ResourceResult, ResourceTask
from moorage.model.errors import INCURABLE, Fault, fault
from moorage.model.messages import AWAIT_ROOM, CHOOSE, ChoicesTask, Convergence, RoomTask
from moorage.model.preemption import DryRun
from moorage.model.resource import Option, Seen
from moorage.model.state import Entry, Post, Thing
from moorage.workflows._attempt import Contender
from moorage.workflows._preemption import Borrowing
from moorage.workflows._tally import Tally
from moorage.workflows._temporal import call, despite_cancel, now, post

_HISTORY_LIMIT = 1000


class Placement:
    """A cycle gives every candidate one turn. With `wait`, cycles repeat until one delivers."""

    def __init__(self, task: ResourceTask, borrowing: Borrowing) -> None:
        self._borrowing, self._tally = borrowing, Tally(task)
        self._task, self._row, self._node = task, task.row, task.want.node
        self._options: list[Option] = []
        self._first_choice: Json = {}
        self._queue: list[Option] = []
        self._deferred: list[Option] = []
        """Refused for quota while our own racers or losers were using it."""
        self._crowded = False
        self._live: list[Contender] = []
        self._winner: Seen | None = None
        self._stopped = False
        self._news: list[Thing] = []

    async def run(self) -> ResourceResult:
        try:
            while True:
                await self._line_up()
                await self._cycle()
                await self._borrow()
                if not self._worth_waiting():
                    break
                await self._pause()
                if self._winner or self._stopped:
                    break
                self._shorten_history()
        except (asyncio.CancelledError, FailureError):
            await self._abandon("the run was cancelled", undecided=True)
            await self._borrowing.settle(placed=False)
            raise
        # A cancel that comes now must not hide a winner from the run.
        return await despite_cancel(self._conclude())

    async def _cycle(self) -> None:
        while True:
            self._collect()
            if self._winner:
                return
            started = self._start_what_fits()
            if any(contender.shortage is None for contender in self._live):
                if not started:  # Each that starts publishes for itself.
                    await self._publish()
                await self._until(self._has_news())
            elif (self._queue or self._deferred) and not self._stopped:
                await self._make_room()
            else:
                return

    async def _borrow(self) -> None:
        """The last resort, and only where quota was what lacked: it does not cure a stockout."""
        while self._node.preempt and not (self._winner or self._stopped):
            options = [option for option in self._options if self._lacks_only_quota(option)]
            # Nobody else is shrunk for quota that our own losers hold.
            if not options or (self._has_rivals() and await self._clear_the_field()):
                return
            if self._task.finding.resumable:
                await self._line_up()
                await self._cycle()
                continue
            answer = await self._ask_for_room(options)
            if answer is None or answer.handle is None:
                await self._borrowing.settle(placed=False)
                return
            option = next(option for option in options if option.handle == answer.handle)
            self._row.warnings += answer.warnings
            self._task.borrowed_for.append(option.handle.candidate)
            self._queue = [option.model_copy(update={"refusal": None})]
            await self._cycle()
            if self._winner and self._borrowing.victims:
                self._row.warnings.append(f"took quota from {', '.join(self._borrowing.victims)}")
            if not self._winner:
                await self._abandon()
            await self._borrowing.settle(placed=self._winner is not None)

    def _lacks_only_quota(self, option: Option) -> bool:
        why = self._tally.last_fault(option.handle.candidate)
        fresh = option.handle.candidate not in self._task.borrowed_for
        over_quota = why is not None and why.class_ == "quota"
        return fresh and over_quota and option.handle.gpus > 0 and self._fits_allowance(option)

    async def _ask_for_room(self, options: list[Option]) -> DryRun | None:
        borrowing = self._borrowing
        await self._show_waiting("its turn to preempt")
        handles = [option.handle for option in options]
        whys = {handle.address: self._tally.last_fault(handle.candidate) for handle in handles}
        await borrowing.ask(handles, {at: why.message for at, why in whys.items() if why})
        await self._until(lambda: borrowing.is_answered or bool(borrowing.victims))
        if not borrowing.is_answered:
            await self._show_waiting(f"{', '.join(borrowing.victims)} to yield")
            await self._until(lambda: borrowing.is_answered)
        if borrowing.answer is None:
            for option in options:
                self._tally.refused(option, fault("internal", "the preemption ended early"))
            return None
        for shortfall in borrowing.answer.shortfalls:
            option = next(o for o in options if o.handle.candidate == shortfall.candidate)
            earlier = self._tally.last_fault(shortfall.candidate)
            if earlier and not shortfall.fault.advice:
                shortfall.fault.advice = earlier.advice
            self._tally.refused(option, shortfall.fault)
        return borrowing.answer

    async def _show_waiting(self, waiting_for: str) -> None:
        self._row.state, self._row.waiting_for = "waiting", waiting_for
        await self._publish()

    async def _line_up(self) -> None:
        task = self._task
        request = ChoicesTask(
            want=task.want, generation=task.finding.generation, as_written=task.replace
        )
        choices = await call(task.route, CHOOSE, request, "List and check the candidates")
        self._tally.listed(choices.fault)
        self._stopped |= choices.fault is not None and choices.fault.class_ in INCURABLE
        self._first_choice, self._crowded = choices.first, choices.crowded
        self._options = [
            option
            for option in choices.options
            if task.regions is None or option.region in task.regions
        ]
        live = [contender.option.handle for contender in self._live]
        self._queue = [option for option in self._options if option.handle not in live]
        self._resume()

    def _resume(self) -> None:
        """What an earlier run left in the making has a head start, whatever pre-flight says."""
        resumable, self._task.finding.resumable = self._task.finding.resumable, []
        for handle in resumable:
            here = [option for option in self._queue if option.handle.address == handle.address]
            option = min(here, key=lambda o: o.handle.candidate != handle.candidate, default=None)
            if option is None:
                self._task.doomed.append(handle)
                self._news.append(Thing(handle=handle, role="doomed"))
            else:
                self._start(option).resumes = handle

    def _start_what_fits(self) -> bool:
        started = False
        for option in list(self._queue):
            eager = sum(not contender.slow for contender in self._live)
            if self._stopped or eager >= self._node.strategy.race:
                break
            if any(contender.address == option.handle.address for contender in self._live):
                continue
            if why := option.refusal:
                self._queue.remove(option)
                self._refuse(option, why, crowded=self._crowded or self._has_rivals())
            elif self._fits_allowance(option):
                self._start(option)
                started = True
            elif self._has_rivals():
                break
            elif not self._old_one_will_go():
                self._queue.remove(option)
                message = f"{option.handle.gpus} more GPUs would exceed limits.gpus"
                self._refuse(option, fault("quota", message, "Raise limits.gpus."), crowded=False)
        return started

    def _start(self, option: Option) -> Contender:
        self._queue.remove(option)
        rivals = [other.handle.address for other in self._options if other.handle != option.handle]
        contender = Contender(self._task, option, rivals, self._publish)
        contender.crowded = self._has_rivals()
        for other in self._live:
            other.crowded = True
        self._live.append(contender)
        return contender

    def _has_rivals(self) -> bool:
        return bool(self._live or self._task.doomed)

    def _old_one_will_go(self) -> bool:
        """A candidate in the queue deletes it first, which leaves its GPUs to the others."""
        old = self._task.finding.current
        if old is None or self._node.can_redeploy(old):
            return False
        return any(
            o.handle.address == old.handle.address and self._fits_allowance(o) for o in self._queue
        )

    def _fits_allowance(self, option: Option) -> bool:
        task, old = self._task, self._task.finding.current
        if task.allowance is None:
            return True
        # A loser counts as full, since it may fill before it can be deleted.
        held = [*task.doomed, *task.finding.retired, *(c.option.handle for c in self._live)]
        asked = option.handle.gpus
        if old and old.handle.address != option.handle.address:
            held.append(old.handle)
        elif old and self._node.can_redeploy(old):
            held.append(old.handle)
            asked = redeployed(asked, old)
        return sum(handle.gpus for handle in held) + asked <= task.allowance

    def _collect(self) -> None:
        for contender in list(self._live):
            if contender.running.done():
                self._judge(contender, contender.running.result())
            elif contender.shortage and contender.attempt is None:
                self._refuse(contender.option, contender.shortage, contender=contender)

    def _judge(self, contender: Contender, result: Convergence) -> None:
        self._task.note_untidy(result.untidy)
        self._row.warnings += result.warnings
        if result.fault is None:
            self._winner = self._winner or result.seen
            return
        self._live.remove(contender)
        self._news += contender.discard(result)
        self._stopped |= result.hopeless
        crowded = result.crowded or contender.crowded
        self._refuse(contender.option, result.fault, crowded=crowded, contender=contender)

    def _refuse(
        self,
        option: Option,
        why: Fault,
        *,
        crowded: bool = False,
        contender: Contender | None = None,
    ) -> None:
        if not self._tally.refused(option, why, crowded=crowded, contender=contender):
            self._deferred.append(option)
        self._stopped |= why.class_ in INCURABLE

    async def _make_room(self) -> None:
        """Only stocked-out attempts are live, and they hold a name or quota that others need."""
        why = await self._clear_the_field()
        waiting, self._deferred = [*self._deferred, *self._queue], []
        if why:
            self._queue = []
            for option in waiting:
                self._refuse(option, why)
            return
        await self._line_up()
        candidates = [option.handle.candidate for option in waiting]
        self._queue = [option for option in self._queue if option.handle.candidate in candidates]

    async def _clear_the_field(self) -> Fault | None:
        task = self._task
        self._row.state, self._row.waiting_for = "waiting", "its own losers to be removed"
        await self._abandon()
        room = RoomTask(stack=task.want.stack, kind=self._node.kind, timeout=self._node.timeout)
        done = await call(task.route, AWAIT_ROOM, room, "Wait for losers to free their quota")
        task.doomed = task.doomed if done.fault else []
        addresses = {option.handle.address for option in self._options}
        for kept in done.kept:  # One that has filled meanwhile may as well win.
            if kept.handle.address in addresses:
                if not task.take_over(kept.handle):
                    return still_kept(kept)
                task.finding.resumable.append(kept.handle)
        return done.fault

    def _worth_waiting(self) -> bool:
        may_return = any(why.class_ in ("stockout", "quota") for _, why in self._tally.refusals())
        return may_return and not (self._winner or self._stopped) and self._time_left() > 0

    def _time_left(self) -> float:
        return self._node.strategy.wait - (now() - (self._row.started or 0))

    async def _pause(self) -> None:
        self._row.waits_until = now() + self._time_left()
        await self._show_waiting("capacity to come back")
        waited = now() - (self._row.started or 0)
        until = now() + min(cycle_pause(waited), self._time_left())
        while not self._winner and now() < until:
            await self._until(self._has_news(), until - now())
            self._collect()
            if self._news:
                await self._publish()

    def _shorten_history(self) -> None:
        if workflow.info().get_current_history_length() > _HISTORY_LIMIT:
            self._task.finding.resumable = [c.recorded for c in self._live if c.recorded]
            workflow.continue_as_new(self._task)

    def _has_news(self) -> Callable[[], bool]:
        eager = [contender for contender in self._live if not contender.slow]
        return lambda: (
            any(contender.slow for contender in eager)
            or any(c.running.done() or (c.shortage and c.attempt is None) for c in self._live)
        )

    async def _until(self, condition: Callable[[], bool], timeout: float | None = None) -> None:
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(
                condition, timeout=timeout, timeout_summary="Until the next round of candidates"
            )

    async def _abandon(self, why: str = "", *, undecided: bool = False) -> None:
        losers, self._live = self._live, []
        for loser in losers:
            loser.running.cancel()
            self._news += loser.discard(None, undecided=undecided)
            if loser.shortage:
                self._refuse(loser.option, loser.shortage, contender=loser)
            else:
                self._tally.superseded(loser, why)
        await self._publish()
        # A winner is not held up by mere attempts, as whatever they still make is doomed.
        awaited = [loser.running for loser in losers if undecided or loser.displaces]
        await workflow.wait_condition(lambda: all(running.done() for running in awaited))

    async def _conclude(self) -> ResourceResult:
        task, winner, old = self._task, self._winner, self._task.finding.current
        result = ResourceResult(row=self._row, seen=winner or old)
        if winner is None:
            await self._abandon()
            settle_row(self._row, old, verdict(self._tally.refusals()), now())
            if old:
                self._row.warnings.append(f"`{old.handle.name}` stays as it was")
        else:
            self._crown(winner, result)
            await self._abandon("another candidate delivered first")
            self._row.attempts.sort(key=lambda attempt: attempt.outcome == "placed")
        result.doomed = task.doomed
        return result

    def _crown(self, winner: Seen, result: ResourceResult) -> None:
        task, old, handle = self._task, self._task.finding.current, winner.handle
        contender = next((c for c in self._live if c.address == handle.address), None)
        if contender:
            self._live.remove(contender)
            contender.running.cancel()
        candidate = contender.option.handle.candidate if contender else handle.candidate
        self._tally.placed(candidate, handle.name, contender)
        result.region = next(o.region for o in self._options if o.handle.address == handle.address)

        self._news.append(
            Thing(handle=handle, role="provisional" if task.provisional else "current")
        )
        if old and old.handle.address != handle.address:
            self._news.append(Thing(handle=old.handle, role="retired"))
            result.retired.append(old.handle)
        if old and old.handle.id == handle.id and old.handle.candidate == candidate:
            self._row.warnings.append("it stays on the candidate that it had")
        if candidate != self._first_choice:
            placed, first = describe(candidate), describe(self._first_choice)
            self._row.warnings.append(f"placed on {placed}, not on its first choice, {first}")
        self._row.warnings += warnings_after_success(self._tally.refusals())
        settle_row(self._row, winner, None, now())

    async def _publish(self, things: list[Thing] | None = None) -> None:
        key, row = self._node.key, self._row
        news, self._news = [*self._news, *(things or [])], []
        row.trying = [contender.activity() for contender in self._live]
        entries: dict[str, Entry | None] = {}
        if self._winner:
            entries[key] = Entry.of(self._task.want, self._task.digest, self._winner.revisit)
        await post(self._task.want.stack, Post(things=news, entries=entries, rows={key: row}))
