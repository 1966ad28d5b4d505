"""Getting one resource onto whichever of its candidates has capacity."""

import contextlib
from collections.abc import Callable

from temporalio import workflow

from moorage.contracts.base import Json, digest
from moorage.contracts.children import Refused, ResourceResult, ResourceTask
from moorage.contracts.faults import INCURABLE, Fault, fault
from moorage.contracts.record import Entry, Post, Thing
from moorage.contracts.report import Attempt
from moorage.contracts.tasks import AWAIT_ROOM, CHOOSE, ChoicesTask, Convergence, RoomTask
from moorage.contracts.things import Option, Seen
from moorage.decisions.pacing import cycle_pause
from moorage.decisions.rows import settle_row
from moorage.decisions.verdict import describe, verdict, warnings_after_success
from moorage.workflows.calling import call, now, post
from moorage.workflows.contender import Contender

_ATTEMPTS_SHOWN = 100
_HISTORY_LIMIT = 1000


class Placement:
    """A cycle gives every candidate one turn. With `wait`, cycles repeat until one delivers."""

    def __init__(self, task: ResourceTask) -> None:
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
                await self._cycle()
                if not self._worth_waiting():
                    break
                await self._pause()
                if self._winner or self._stopped:
                    break
                self._shorten_history()
        except workflow.ContinueAsNewError:
            raise
        except BaseException:
            await self._abandon("the run was cancelled", undecided=True)
            raise
        return await self._conclude()

    async def _cycle(self) -> None:
        await self._line_up()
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

    async def _line_up(self) -> None:
        task = self._task
        request = ChoicesTask(
            want=task.want, generation=task.finding.generation, as_written=task.replace
        )
        choices = await call(task.route, CHOOSE, request, "List and check the candidates")
        task.refused.pop("", None)
        if choices.fault:
            task.refused[""] = Refused(candidate={}, fault=choices.fault)
            self._stopped = choices.fault.class_ in INCURABLE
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
            else:
                self._queue.remove(option)
                message = f"{option.handle.gpus} more GPUs would exceed limits.gpus"
                self._refuse(option, fault("quota", message, "Raise limits.gpus."), crowded=False)
        return started

    def _start(self, option: Option) -> Contender:
        self._queue.remove(option)
        rivals = [other.handle.address for other in self._options if other is not option]
        contender = Contender(self._task, option, rivals, self._publish)
        contender.crowded = self._has_rivals()
        for other in self._live:
            other.crowded = True
        self._live.append(contender)
        return contender

    def _has_rivals(self) -> bool:
        return bool(self._live or self._task.doomed)

    def _fits_allowance(self, option: Option) -> bool:
        task, old = self._task, self._task.finding.current
        if task.allowance is None:
            return True
        # A loser counts as full, since it may fill before it can be deleted.
        held = [*task.doomed, *task.finding.retired, *(c.option.handle for c in self._live)]
        if old and (old.handle.address != option.handle.address or self._node.redeploys):
            held.append(old.handle)
        return sum(handle.gpus for handle in [*held, option.handle]) <= task.allowance

    def _collect(self) -> None:
        for contender in list(self._live):
            if contender.running.done():
                self._judge(contender, contender.running.result())
            elif contender.shortage and contender.attempt is None:
                self._refuse(contender.option, contender.shortage, contender=contender)

    def _judge(self, contender: Contender, result: Convergence) -> None:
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
        candidate = option.handle.candidate
        earlier = self._task.refused.get(digest(candidate))
        final = why.class_ == "quota" and (not crowded or bool(earlier and earlier.final))
        self._task.refused[digest(candidate)] = Refused(candidate=candidate, fault=why, final=final)
        if why.class_ == "quota" and crowded and not final:
            self._deferred.append(option)
        self._stopped |= why.class_ in INCURABLE
        attempt = Attempt(candidate=candidate, outcome=why.class_, message=why.message)
        attempt.advice = why.advice
        self._log(attempt, contender)

    def _log(self, attempt: Attempt, contender: Contender | None) -> None:
        if not attempt.candidate:
            return
        attempts = self._row.attempts
        if contender:
            attempt.name, attempt.seconds = contender.option.handle.name, now() - contender.began
            attempts = [earlier for earlier in attempts if earlier is not contender.attempt]
            contender.attempt = attempt
        self._row.attempts = [*attempts, attempt][-_ATTEMPTS_SHOWN:]

    async def _make_room(self) -> None:
        """Only stocked-out attempts are live, and they hold a name or quota that others need."""
        task = self._task
        self._row.state, self._row.waiting_for = "waiting", "its own losers to be removed"
        await self._abandon()
        room = RoomTask(stack=task.want.stack, kind=self._node.kind, timeout=self._node.timeout)
        done = await call(task.route, AWAIT_ROOM, room, "Wait for losers to free their quota")
        waiting, self._deferred = [*self._deferred, *self._queue], []
        if done.fault:
            self._queue = []
            for option in waiting:
                self._refuse(option, done.fault)
            return
        task.doomed = []
        await self._line_up()
        candidates = [option.handle.candidate for option in waiting]
        self._queue = [option for option in self._queue if option.handle.candidate in candidates]

    def _worth_waiting(self) -> bool:
        may_return = any(
            r.fault.class_ in ("stockout", "quota") for r in self._task.refused.values()
        )
        return may_return and not (self._winner or self._stopped) and self._time_left() > 0

    def _time_left(self) -> float:
        return self._node.strategy.wait - (now() - (self._row.started or 0))

    async def _pause(self) -> None:
        self._row.state, self._row.waiting_for = "waiting", "capacity to come back"
        await self._publish()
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
        for loser in list(self._live):
            loser.running.cancel()
            self._live.remove(loser)
            self._news += loser.discard(None, undecided=undecided)
            if loser.shortage:
                self._refuse(loser.option, loser.shortage, contender=loser)
            else:
                candidate = loser.option.handle.candidate
                self._log(Attempt(candidate=candidate, outcome="superseded", message=why), loser)
        await self._publish()

    async def _conclude(self) -> ResourceResult:
        task, winner, old = self._task, self._winner, self._task.finding.current
        result = ResourceResult(row=self._row, seen=winner or old)
        if winner is None:
            await self._abandon()
            settle_row(self._row, old, verdict(self._refusals()), now())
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
        self._log(Attempt(candidate=candidate, outcome="placed", name=handle.name), contender)
        result.region = next(o.region for o in self._options if o.handle.address == handle.address)

        self._news.append(
            Thing(handle=handle, role="provisional" if task.provisional else "current")
        )
        if old and old.handle.address != handle.address:
            self._news.append(Thing(handle=old.handle, role="retired"))
            result.retired.append(old.handle)
        if candidate != self._first_choice:
            placed, first = describe(candidate), describe(self._first_choice)
            self._row.warnings.append(f"placed on {placed}, not on its first choice, {first}")
        self._row.warnings += warnings_after_success(self._refusals())
        settle_row(self._row, winner, None, now())

    def _refusals(self) -> list[tuple[Json, Fault]]:
        return [(refused.candidate, refused.fault) for refused in self._task.refused.values()]

    async def _publish(self, things: list[Thing] | None = None) -> None:
        key, row = self._node.key, self._row
        news, self._news = [*self._news, *(things or [])], []
        row.trying = [contender.activity() for contender in self._live]
        entries: dict[str, Entry | None] = {}
        if self._winner:
            revisit = self._winner.revisit
            entries[key] = Entry(needs=self._node.needs, digest=self._task.digest, revisit=revisit)
        await post(self._task.want.stack, Post(things=news, entries=entries, rows={key: row}))
