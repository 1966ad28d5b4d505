"""Getting one resource onto whichever of its candidates has capacity."""

import asyncio
import contextlib
from collections.abc import Callable

from temporalio import workflow
from temporalio.exceptions import FailureError

from moorage.decisions.backoff import cycle_pause
from moorage.decisions.budget import redeployed
from moorage.decisions.roles import still_kept
from moorage.decisions.statuses import finish_status
from moorage.decisions.verdict import describe, verdict, warnings_after_success
from moorage.model.base import Json
from moorage.model.children import ResourceResult, ResourceTask
from moorage.model.errors import TERMINAL, ErrorInfo, error_info
from moorage.model.messages import AWAIT_ROOM, CHOOSE, OfferingsTask, ConvergeResult, CleanUpWait
from moorage.model.preemption import DryRun
from moorage.model.resource import Offering, Observation
from moorage.model.state import Entry, StateUpdate, TrackedResource
from moorage.workflows._attempt import Contender
from moorage.workflows._preemption import Borrowing
from moorage.workflows._tally import Tally
from moorage.workflows._temporal import call, despite_cancel, now, post

_HISTORY_LIMIT = 1000


class Placement:
    """A cycle gives every candidate one turn. With `wait`, cycles repeat until one delivers."""

    def __init__(self, task: ResourceTask, borrowing: Borrowing) -> None:
        self._borrowing, self._tally = borrowing, Tally(task)
        self._task, self._row, self._node = task, task.status, task.resource.node
        self._options: list[Offering] = []
        self._first_choice: Json = {}
        self._queue: list[Offering] = []
        self._deferred: list[Offering] = []
        """Refused for quota while our own racers or losers were using it."""
        self._crowded = False
        self._live: list[Contender] = []
        self._winner: Observation | None = None
        self._stopped = False
        self._news: list[TrackedResource] = []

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
            options = [offering for offering in self._options if self._lacks_only_quota(offering)]
            # Nobody else is shrunk for quota that our own losers hold.
            if not options or (self._has_rivals() and await self._clear_the_field()):
                return
            if self._task.observed_state.resumable:
                await self._line_up()
                await self._cycle()
                continue
            answer = await self._ask_for_room(options)
            if answer is None or answer.ref is None:
                await self._borrowing.settle(placed=False)
                return
            offering = next(offering for offering in options if offering.ref == answer.ref)
            self._row.warnings += answer.warnings
            self._task.borrowed_for.append(offering.ref.candidate)
            self._queue = [offering.model_copy(update={"refusal": None})]
            await self._cycle()
            if self._winner and self._borrowing.victims:
                self._row.warnings.append(f"took quota from {', '.join(self._borrowing.victims)}")
            if not self._winner:
                await self._abandon()
            await self._borrowing.settle(placed=self._winner is not None)

    def _lacks_only_quota(self, offering: Offering) -> bool:
        error = self._tally.last_fault(offering.ref.candidate)
        fresh = offering.ref.candidate not in self._task.borrowed_for
        over_quota = error is not None and error.class_ == "quota"
        return fresh and over_quota and offering.ref.gpus > 0 and self._fits_allowance(offering)

    async def _ask_for_room(self, options: list[Offering]) -> DryRun | None:
        borrowing = self._borrowing
        await self._show_waiting("its turn to preempt")
        refs = [offering.ref for offering in options]
        errors = {ref.address: self._tally.last_fault(ref.candidate) for ref in refs}
        await borrowing.ask(refs, {at: error.message for at, error in errors.items() if error})
        await self._until(lambda: borrowing.is_answered or bool(borrowing.victims))
        if not borrowing.is_answered:
            await self._show_waiting(f"{', '.join(borrowing.victims)} to yield")
            await self._until(lambda: borrowing.is_answered)
        if borrowing.answer is None:
            for offering in options:
                self._tally.refused(offering, error_info("internal", "the preemption ended early"))
            return None
        for shortfall in borrowing.answer.shortfalls:
            offering = next(o for o in options if o.ref.candidate == shortfall.candidate)
            earlier = self._tally.last_fault(shortfall.candidate)
            if earlier and not shortfall.error.advice:
                shortfall.error.advice = earlier.advice
            self._tally.refused(offering, shortfall.error)
        return borrowing.answer

    async def _show_waiting(self, waiting_for: str) -> None:
        self._row.state, self._row.waiting_for = "waiting", waiting_for
        await self._publish()

    async def _line_up(self) -> None:
        task = self._task
        request = OfferingsTask(
            resource=task.resource,
            generation=task.observed_state.generation,
            as_written=task.replace,
        )
        choices = await call(task.route, CHOOSE, request, "List and check the candidates")
        self._tally.listed(choices.error)
        self._stopped |= choices.error is not None and choices.error.class_ in TERMINAL
        self._first_choice, self._crowded = choices.first, choices.crowded
        self._options = [
            offering
            for offering in choices.options
            if task.regions is None or offering.region in task.regions
        ]
        live = [contender.offering.ref for contender in self._live]
        self._queue = [offering for offering in self._options if offering.ref not in live]
        self._resume()

    def _resume(self) -> None:
        """What an earlier run left in the making has a head start, whatever pre-flight says."""
        resumable, self._task.observed_state.resumable = self._task.observed_state.resumable, []
        for ref in resumable:
            here = [offering for offering in self._queue if offering.ref.address == ref.address]
            offering = min(here, key=lambda o: o.ref.candidate != ref.candidate, default=None)
            if offering is None:
                self._task.pending_deletion.append(ref)
                self._news.append(TrackedResource(ref=ref, role="pending_deletion"))
            else:
                self._start(offering).resumes = ref

    def _start_what_fits(self) -> bool:
        started = False
        for offering in list(self._queue):
            eager = sum(not contender.slow for contender in self._live)
            if self._stopped or eager >= self._node.strategy.race:
                break
            if any(contender.address == offering.ref.address for contender in self._live):
                continue
            if error := offering.refusal:
                self._queue.remove(offering)
                self._refuse(offering, error, crowded=self._crowded or self._has_rivals())
            elif self._fits_allowance(offering):
                self._start(offering)
                started = True
            elif self._has_rivals():
                break
            elif not self._old_one_will_go():
                self._queue.remove(offering)
                message = f"{offering.ref.gpus} more GPUs would exceed limits.gpus"
                self._refuse(
                    offering, error_info("quota", message, "Raise limits.gpus."), crowded=False
                )
        return started

    def _start(self, offering: Offering) -> Contender:
        self._queue.remove(offering)
        rivals = [other.ref.address for other in self._options if other.ref != offering.ref]
        contender = Contender(self._task, offering, rivals, self._publish)
        contender.crowded = self._has_rivals()
        for other in self._live:
            other.crowded = True
        self._live.append(contender)
        return contender

    def _has_rivals(self) -> bool:
        return bool(self._live or self._task.pending_deletion)

    def _old_one_will_go(self) -> bool:
        """A candidate in the queue deletes it first, which leaves its GPUs to the others."""
        old = self._task.observed_state.current
        if old is None or self._node.can_redeploy(old):
            return False
        return any(
            o.ref.address == old.ref.address and self._fits_allowance(o) for o in self._queue
        )

    def _fits_allowance(self, offering: Offering) -> bool:
        task, old = self._task, self._task.observed_state.current
        if task.allowance is None:
            return True
        # A loser counts as full, since it may fill before it can be deleted.
        held = [
            *task.pending_deletion,
            *task.observed_state.retired,
            *(c.offering.ref for c in self._live),
        ]
        asked = offering.ref.gpus
        if old and old.ref.address != offering.ref.address:
            held.append(old.ref)
        elif old and self._node.can_redeploy(old):
            held.append(old.ref)
            asked = redeployed(asked, old)
        return sum(ref.gpus for ref in held) + asked <= task.allowance

    def _collect(self) -> None:
        for contender in list(self._live):
            if contender.running.done():
                self._judge(contender, contender.running.result())
            elif contender.shortage and contender.attempt is None:
                self._refuse(contender.offering, contender.shortage, contender=contender)

    def _judge(self, contender: Contender, result: ConvergeResult) -> None:
        self._task.note_untidy(result.cleanup_warning)
        self._row.warnings += result.warnings
        if result.error is None:
            self._winner = self._winner or result.observed
            return
        self._live.remove(contender)
        self._news += contender.discard(result)
        self._stopped |= result.stops_placement
        crowded = result.crowded or contender.crowded
        self._refuse(contender.offering, result.error, crowded=crowded, contender=contender)

    def _refuse(
        self,
        offering: Offering,
        error: ErrorInfo,
        *,
        crowded: bool = False,
        contender: Contender | None = None,
    ) -> None:
        if not self._tally.refused(offering, error, crowded=crowded, contender=contender):
            self._deferred.append(offering)
        self._stopped |= error.class_ in TERMINAL

    async def _make_room(self) -> None:
        """Only stocked-out attempts are live, and they hold a name or quota that others need."""
        error = await self._clear_the_field()
        waiting, self._deferred = [*self._deferred, *self._queue], []
        if error:
            self._queue = []
            for offering in waiting:
                self._refuse(offering, error)
            return
        await self._line_up()
        candidates = [offering.ref.candidate for offering in waiting]
        self._queue = [offering for offering in self._queue if offering.ref.candidate in candidates]

    async def _clear_the_field(self) -> ErrorInfo | None:
        task = self._task
        self._row.state, self._row.waiting_for = "waiting", "its own losers to be removed"
        await self._abandon()
        room = CleanUpWait(
            stack=task.resource.stack, kind=self._node.kind, timeout=self._node.timeout
        )
        done = await call(task.route, AWAIT_ROOM, room, "Wait for losers to free their quota")
        task.pending_deletion = task.pending_deletion if done.error else []
        addresses = {offering.ref.address for offering in self._options}
        for kept in done.kept:  # One that has filled meanwhile may as well win.
            if kept.ref.address in addresses:
                if not task.take_over(kept.ref):
                    return still_kept(kept)
                task.observed_state.resumable.append(kept.ref)
        return done.error

    def _worth_waiting(self) -> bool:
        may_return = any(
            error.class_ in ("stockout", "quota") for _, error in self._tally.refusals()
        )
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
            self._task.observed_state.resumable = [c.recorded for c in self._live if c.recorded]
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

    async def _abandon(self, error: str = "", *, undecided: bool = False) -> None:
        leftovers, self._live = self._live, []
        for leftover in leftovers:
            leftover.running.cancel()
            self._news += leftover.discard(None, undecided=undecided)
            if leftover.shortage:
                self._refuse(leftover.offering, leftover.shortage, contender=leftover)
            else:
                self._tally.superseded(leftover, error)
        await self._publish()
        # A winner is not held up by mere attempts, as whatever they still make is doomed.
        awaited = [leftover.running for leftover in leftovers if undecided or leftover.displaces]
        await workflow.wait_condition(lambda: all(running.done() for running in awaited))

    async def _conclude(self) -> ResourceResult:
        task, winner, old = self._task, self._winner, self._task.observed_state.current
        result = ResourceResult(status=self._row, observed=winner or old)
        if winner is None:
            await self._abandon()
            finish_status(self._row, old, verdict(self._tally.refusals()), now())
            if old:
                self._row.warnings.append(f"`{old.ref.name}` stays as it was")
        else:
            self._crown(winner, result)
            await self._abandon("another candidate delivered first")
            self._row.attempts.sort(key=lambda attempt: attempt.outcome == "placed")
        result.pending_deletion = task.pending_deletion
        return result

    def _crown(self, winner: Observation, result: ResourceResult) -> None:
        task, old, ref = self._task, self._task.observed_state.current, winner.ref
        contender = next((c for c in self._live if c.address == ref.address), None)
        if contender:
            self._live.remove(contender)
            contender.running.cancel()
        candidate = contender.offering.ref.candidate if contender else ref.candidate
        self._tally.placed(candidate, ref.name, contender)
        result.region = next(o.region for o in self._options if o.ref.address == ref.address)

        self._news.append(
            TrackedResource(ref=ref, role="provisional" if task.provisional else "current")
        )
        if old and old.ref.address != ref.address:
            self._news.append(TrackedResource(ref=old.ref, role="retired"))
            result.retired.append(old.ref)
        if old and old.ref.id == ref.id and old.ref.candidate == candidate:
            self._row.warnings.append("it stays on the candidate that it had")
        if candidate != self._first_choice:
            placed, first = describe(candidate), describe(self._first_choice)
            self._row.warnings.append(f"placed on {placed}, not on its first choice, {first}")
        self._row.warnings += warnings_after_success(self._tally.refusals())
        finish_status(self._row, winner, None, now())

    async def _publish(self, resources: list[TrackedResource] | None = None) -> None:
        key, status = self._node.key, self._row
        update, self._news = [*self._news, *(resources or [])], []
        status.trying = [contender.activity() for contender in self._live]
        entries: dict[str, Entry | None] = {}
        if self._winner:
            entries[key] = Entry.of(self._task.resource, self._task.digest, self._winner.revisit)
        await post(
            self._task.resource.stack,
            StateUpdate(resources=update, entries=entries, statuses={key: status}),
        )
