"""Bringing one thing to ready: look, take the one step that the look calls for, look again."""

import asyncio
import contextlib
import time
from functools import partial
from typing import Any

from moorage.activities.delete import Remover
from moorage.activities.destroy.gate import Destroyer
from moorage.activities.preemption import Lending
from moorage.activities.providers.base import Kind, Territory
from moorage.activities.providers.desired import wanted_from
from moorage.activities.providers.kubernetes.drain import drain
from moorage.activities.providers.registry import Registry
from moorage.activities.state.store import Records
from moorage.activities.support.polling import Waiter, patiently
from moorage.decisions.budget import growth
from moorage.decisions.classify import first_delivered, name_is_taken
from moorage.decisions.destruction import SEE_THE_PLAN, Approval, Grounds, Preemption
from moorage.model.base import digest
from moorage.model.errors import INCURABLE, CloudError, Fault, fault
from moorage.model.messages import Convergence, ConvergeTask, Memory, RemoveTask
from moorage.model.preemption import SIZE_FIELDS
from moorage.model.report import Activity, Working
from moorage.model.resource import Change, Handle, Seen
from moorage.model.state import Progress
from moorage.model.stockouts import Sighting

_RESEND_AFTER = 150
"""Seconds after which a write that no read has shown is taken to be lost. IAM can lag over 60."""
_LONGEST_BETWEEN_LOOKS = 60
_LONGEST_BETWEEN_QUIET_LOOKS = 300


class Converger:
    def __init__(
        self, registry: Registry, records: Records, task: ConvergeTask, memory: Memory
    ) -> None:
        self._registry, self._records, self._task, self._memory = registry, records, task, memory
        self._handle = task.handle
        self._stack = task.want.stack
        self._waiter = Waiter(task.want.node.timeout, memory, self._announce)
        self._destroyer = Destroyer(registry, records, self._stack, self._waiter)
        self._seen: Seen | None = None
        self._created = False
        self._sent: list[Change] = []
        self._told = ""
        self._kind: Kind[Any, Any]

    async def run(self) -> Convergence:
        try:
            pinned = self._handle.candidate if self._task.mode == "redeploy" else None
            self._wanted = wanted_from(self._task.want, self._registry.secrets, pinned)
            want = self._task.want
            self._kind = await patiently(partial(self._registry.open, want.node.kind, want.scope))
        except CloudError as error:
            return self._result(error.fault)
        try:
            strays = self._registry.strays
            async with self._destroyer.lifting_cordons():
                result = await self._waiter.until_settled(self._step, strays, self._handle.address)
        except CloudError as error:
            early = self._seen.fault if self._seen and self._seen.phase == "pending" else None
            explains = _is_timeout(error) and self._waiter.ran_out != drain.CLOCK
            result = self._result(early if early and explains else error.fault)
            result.hopeless = self._waiter.ran_out == "not_ready"
        except asyncio.CancelledError:
            await self._vouch_if_never_made()
            raise
        return await self._conclude(result)

    async def _step(self) -> Convergence | None:
        seen = await self._kind.observe(self._handle, self._wanted)
        if seen is None:
            await self._when_absent()
            return None
        self._waiter.restart("absent")
        self._check_ownership(seen)
        if self._is_in_the_way(seen):
            await self._waiter.begin("conflict", f"the old `{seen.handle.name}` to go")
            await self._remove(RemoveTask(**self._place(), handle=seen.handle, loser=True))
            return None
        self._seen, self._memory.seen, self._memory.unsettled = seen, True, False
        if seen.phase == "deleting":
            raise CloudError("not_found", f"`{seen.handle.name}` is being deleted by someone else")
        if seen.phase == "failed":
            return self._when_failed(seen)

        changes = self._in_place(seen, await self._own_changes(seen))
        unsent = [change for change in changes if _id(change) not in self._memory.sent]
        if unsent and (seen.phase == "ready" or (seen.delivered and not seen.changes_wait)):
            await self._update(seen, unsent)
        elif seen.phase == "pending":
            return await self._when_pending(seen)
        elif changes:
            await self._when_changes_do_not_show(seen, changes)
        else:
            return self._result(None)
        return None

    async def _when_absent(self) -> None:
        name = self._handle.name
        if self._task.mode != "make" or self._memory.seen:
            # One 404 may be a stale read.
            if self._waiter.waited("absent") > self._kind.lag / 10:
                raise CloudError("not_found", f"`{name}` was deleted while the run waited for it")
            return await self._waiter.pause("absent", f"`{name}` to be visible")
        if self._created and self._waiter.waited("unseen") < _RESEND_AFTER:
            return await self._waiter.pause("making", f"`{name}` to be visible{self._told}")
        if self._memory.unsettled or self._created:
            await self._check_still_wanted()
        await self._mind_hold(self._handle)
        if not self._task.new_target:
            await self._destroyer.check_create(self._wanted, self._handle, self._grounds())
        return await self._create()

    async def _check_still_wanted(self) -> None:
        """Clean-up may have deleted what an earlier create made, before a cancel is heard here."""
        attempts = (await self._records.read(self._stack)).handles("attempt")
        if all(attempt.id != self._handle.id for attempt in attempts):
            raise CloudError("not_found", f"`{self._handle.name}` has been given up")

    async def _mind_hold(self, handle: Handle) -> None:
        if self._task.mode != "resize" and self._kind.draws(handle):
            await Lending(self._registry, self._records).mind_hold(handle, self._task.want)

    async def _create(self) -> None:
        was_unsettled = self._memory.unsettled
        self._memory.asked = self._memory.unsettled = True
        try:
            await self._kind.create(self._wanted, self._handle)
        except CloudError as error:
            if error.fault.class_ != "already_exists":
                may_have_landed = error.fault.class_ in ("transient", "internal")
                self._memory.unsettled = was_unsettled or may_have_landed
                raise
            self._told = f": {error}"
        self._created = True
        self._waiter.restart("unseen")

    def _check_ownership(self, seen: Seen) -> None:
        mark = seen.handle.mark
        if mark is None or (mark.stack, mark.key) != (self._stack, self._handle.key):
            self._memory.seen = self._memory.asked = self._memory.unsettled = False
            taken = name_is_taken(seen.handle)
            raise CloudError(taken.class_, taken.message, taken.advice)

    def _is_in_the_way(self, seen: Seen) -> bool:
        """It is what another run left at this address, and will never be of use."""
        if self._task.mode != "make" or self._memory.seen:
            return False
        other_candidate = seen.handle.candidate != self._handle.candidate
        dead = seen.phase == "deleting" or (seen.phase == "failed" and other_candidate)
        return dead and seen.handle.stamp != self._handle.stamp

    def _when_failed(self, seen: Seen) -> Convergence:
        self._handle = self._handle.marked(seen.handle.mark)
        why = seen.fault or fault("internal", f"it is {seen.status}, and the cloud gives no reason")
        result = self._result(why)
        result.retry = not why.is_shortage and why.class_ not in INCURABLE
        return result

    async def _own_changes(self, seen: Seen) -> list[Change]:
        """While a pool is preempted, its size is the preemptor's to change, and only its size."""
        sizes = [change for change in seen.changes if change.field in SIZE_FIELDS]
        if self._task.mode == "resize":
            # A restoration works from a stored spec, so it only grows.
            return [c for c in sizes if self._task.consent or c.effect == "harmless"]
        if sizes and (await self._records.read(self._stack)).is_overridden(seen.handle):
            return [change for change in seen.changes if change not in sizes]
        return seen.changes

    def _in_place(self, seen: Seen, changes: list[Change]) -> list[Change]:
        """What this attempt has just made is as near to the file as the cloud will make it."""
        unfit = [change for change in changes if change.effect == "replace"]
        is_new = self._task.mode == "make" and (self._is_own_work(seen) or not seen.in_use)
        if unfit and not is_new:
            message = f"the plan did not foresee that a change of {unfit[0].field} needs a new one"
            raise CloudError("invalid", message, SEE_THE_PLAN)
        return [change for change in changes if change not in unfit]

    def _is_own_work(self, seen: Seen) -> bool:
        task = self._task
        return task.mode == "make" and not task.inherited and seen.handle.id == task.handle.id

    def _grounds(self) -> list[Grounds]:
        task, node = self._task, self._task.want.node
        if task.mode == "resize":
            return [Preemption(node.yield_terms, node.yields.down_to)] if node.yields else []
        return [Approval(task.approved)] if task.consent else []

    async def _update(self, seen: Seen, changes: list[Change]) -> None:
        grounds = self._grounds()
        if self._is_own_work(seen):  # What a create could not ask for is part of the create.
            grounds.append(Approval([change.field for change in changes if not change.destroys]))
        if any(change.suspends for change in changes):
            self._destroyer.check(seen, changes, grounds)
            for handle in self._task.attached:
                await self._remove(RemoveTask(**self._place(), handle=handle, mandate="approval"))
        if more := growth(seen.handle.gpus, changes, max(self._task.want.node.gpus, default=0)):
            await self._mind_hold(seen.handle.model_copy(update={"gpus": more}))
        sent = await self._destroyer.update(self._wanted, seen, changes, grounds)
        if sent is None:
            return
        self._sent += sent
        self._memory.sent += [_id(change) for change in sent]
        self._waiter.restart("unseen")
        if not sent:
            await self._waiter.pause("making", "its turn to be changed")

    async def _when_changes_do_not_show(self, seen: Seen, changes: list[Change]) -> None:
        if seen.fault:
            why = seen.fault
            raise CloudError(why.class_, f"the update was rolled back: {why.message}", why.advice)
        if self._waiter.waited("unseen") > _RESEND_AFTER:
            self._memory.sent = []
        fields = ", ".join(change.field for change in changes)
        await self._waiter.pause("making", f"{fields} to read back")

    async def _when_pending(self, seen: Seen) -> Convergence | None:
        strategy, waited = self._task.want.node.strategy, self._waiter.waited("making")
        short = seen.fault is not None and seen.fault.is_shortage
        if seen.fault and seen.fault.class_ in INCURABLE:
            return self._result(seen.fault)
        if short and self._task.mode in ("keep", "resize") and waited >= strategy.wait:
            return self._result(seen.fault)
        if short and "shortage" in self._task.hand_back:
            return self._result(seen.fault, lingering=True)
        patience = strategy.patience if "patience" in self._task.hand_back else None
        if patience is not None and waited >= patience:
            return self._result(None, lingering=True)

        await self._waiter.begin("making", seen.waiting_for)
        until_next_look = min(
            _LONGEST_BETWEEN_QUIET_LOOKS if seen.quiet else min(waited / 2, _LONGEST_BETWEEN_LOOKS),
            self._waiter.time_left("making"),
            float("inf") if patience is None else patience - waited,
        )
        await self._watch(seen, time.time() + until_next_look)
        return None

    async def _watch(self, seen: Seen, next_look: float) -> None:
        """Follow the shared listing, which is cheap, until a closer look is worth its calls."""
        with contextlib.suppress(CloudError):
            while (
                await self._kind.watch(seen.handle, self._waiter.interval("making")) == seen.status
            ):
                if time.time() >= next_look:
                    return

    async def _conclude(self, result: Convergence) -> Convergence:
        task, why = self._task, result.fault
        if task.market and why and why.class_ == "stockout":
            await self._records.sight(Sighting(market=task.market, message=why.message))
        result.warnings = self._destroyer.warnings
        if result.lingering:
            return result
        if why and task.mode == "make" and self._works_anyway():
            result.keeps = result.hopeless = True  # Another candidate would only run beside it.
        if why is None and task.market:
            await self._records.sight(Sighting(market=task.market))
        if why and why.class_ == "quota":
            crowd = (await self._records.read(self._stack)).crowding(self._handle.kind)
            result.crowded = any(thing.handle.address != self._handle.address for thing in crowd)
        try:
            await self._tidy(result)
        except CloudError as error:
            if task.mode != "make":
                result.untidy = f"tidying up after the change failed: {error}"
            elif result.leaves == "nothing":
                result.leaves = "something"  # So that clean-up sweeps again.
        return result

    def _works_anyway(self) -> bool:
        """As a manifest does whose rollout failed, or a pool whose GPUs have no driver."""
        seen = self._seen
        stands = self._memory.seen and "absent" not in self._memory.clocks
        if seen is None or self._kind.stateless or not stands:
            return False
        return seen.in_use and seen.delivered and not seen.is_short

    async def _tidy(self, result: Convergence) -> None:
        task, seen = self._task, self._seen
        sweep, timeout = partial(self._kind.sweep, self._handle), task.want.node.timeout
        if task.mode != "make":
            if seen and result.fault and result.fault.is_shortage:
                retreat = partial(self._destroyer.retreat, seen, task.planned or self._sent)
                await patiently(retreat, timeout)
            await patiently(sweep, timeout)
        elif result.leaves == "nothing" and self._memory.asked:
            await patiently(sweep)
        elif seen and result.fault is None and task.rivals:
            result.seen = await patiently(partial(self._first_to_deliver, seen))

    async def _first_to_deliver(self, ours: Seen) -> Seen:
        """Another install may be racing the same candidates, and both must pick the same one."""
        territory: Territory = self._kind.territory(self._wanted.spec, self._task.want.scope)
        rivals = [
            handle
            for handle in await self._kind.discover(territory, self._stack)
            if handle.address in self._task.rivals and handle.address != ours.handle.address
            if handle.mark and (handle.mark.stack, handle.key) == (self._stack, self._handle.key)
            if handle.generation == self._handle.generation
        ]
        if not rivals:
            return ours
        doomed = {handle.id for handle in (await self._records.read(self._stack)).handles("doomed")}
        looks = [self._kind.observe(h, self._wanted) for h in rivals if h.id not in doomed]
        ready = [
            s for s in await asyncio.gather(*looks) if s and s.phase == "ready" and not s.changes
        ]
        return min([ours, *ready], key=first_delivered)

    async def _vouch_if_never_made(self) -> None:
        """Spares clean-up the pause that it leaves for a create to land late."""
        if self._task.mode == "make" and not (self._memory.seen or self._memory.unsettled):
            await self._records.never_made(self._stack, self._handle)

    def _result(self, why: Fault | None, *, lingering: bool = False) -> Convergence:
        memory = self._memory
        return Convergence(
            handle=self._handle,
            seen=self._seen,
            fault=why,
            lingering=lingering,
            leaves="something" if memory.seen else "unknown" if memory.unsettled else "nothing",
            memory=memory,
        )

    def _place(self) -> dict[str, Any]:
        want = self._task.want
        return {"stack": want.stack, "scope": want.scope, "timeout": want.node.timeout}

    async def _remove(self, task: RemoveTask) -> None:
        await Remover(self._registry, self._records, task, Memory()).remove()

    async def _announce(self, waiting_for: str, held_up: bool) -> None:
        doing: Working = "creating" if self._task.mode == "make" else "updating"
        activity = Activity(state="waiting" if held_up else doing, waiting_for=waiting_for)
        await self._records.progress(self._stack, Progress(handle=self._handle, activity=activity))


def _id(change: Change) -> str:
    return digest([change.field, change.after])


def _is_timeout(error: CloudError) -> bool:
    return error.fault.class_ == "timeout"
