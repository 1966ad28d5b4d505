"""The only code that may ask an adapter to delete, shrink or prune.

Each method puts a fresh observation to `decisions.destruction.authorize`, acts only if that gives
an authority, and records which. tests/safety/test_single_gate.py fails on any way round it.
"""

import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, Any

from moorage.activities.destroy.evidence import DeleteCheck
from moorage.activities.providers.base import DesiredResource
from moorage.activities.providers.capabilities import Shrink, Shrinkable
from moorage.activities.providers.kubernetes.drain.cordons import Cordons
from moorage.activities.providers.kubernetes.drain.drain import Drain, Undrainable
from moorage.activities.providers.kubernetes.drain.move import MoveDrain, Postponed
from moorage.activities.providers.node_pools import NodePoolAdapter
from moorage.activities.providers.registry import Registry
from moorage.activities.state.store import StateStore
from moorage.activities.support.polling import Poller
from moorage.decisions.destruction import Abandonment, Grounds, Policy, authorize
from moorage.model.authority import Authority, Destroyed
from moorage.model.errors import RETRYABLE, CloudError, ErrorInfo
from moorage.model.messages import Checkpoint, DeleteTask
from moorage.model.resource import Change, Observation, ResourceRef

if TYPE_CHECKING:
    from moorage.activities.autoscaler.targets.base import Fleet, FleetStatus


class Refused(CloudError):
    """There is no authority for it. Waiting does not help, so it is never retried."""

    def __init__(self, error: ErrorInfo, rejected_grounds: Sequence[str] = ()) -> None:
        super().__init__(
            "denied" if error.class_ in RETRYABLE else error.class_, error.message, error.advice
        )
        self.rejected_grounds = list(rejected_grounds)
        """What the record offered for deleting a leftover."""


class Destroyer:
    def __init__(
        self,
        registry: Registry,
        store: StateStore,
        stack: str,
        poller: Poller,
        checkpoint: Checkpoint,
    ) -> None:
        self._registry, self._store, self._stack = registry, store, stack
        self._poller, self._checkpoint = poller, checkpoint
        self._drain: Drain | None = None
        self._noted: set[str] = set()
        self.warnings: list[str] = []
        """For the report."""

    @property
    def is_draining(self) -> bool:
        return self._drain is not None

    @contextlib.asynccontextmanager
    async def lifting_cordons(self) -> AsyncIterator[None]:
        """Held around all of an activity's steps, as a drain's cordons outlast each of them."""
        failed = False
        try:
            yield
        except Exception:
            failed = True
            raise
        finally:
            if self._drain:
                await self._drain.finish(failed=failed)

    async def delete(self, observed: Observation, task: DeleteTask) -> bool:
        """False if a drain took time instead, so that the caller must observe and ask again."""
        check = await DeleteCheck.prepare(self._registry, self._store, task, observed)
        ruling = await check.rule(observed)
        if isinstance(ruling, ErrorInfo):
            tracked = check.record.find(observed.ref)
            raise Refused(ruling, check.record.grounds(tracked) if tracked else [])
        adapter = self._registry.adapter(observed.ref.kind)
        if task.drain and isinstance(adapter, NodePoolAdapter) and observed.running:
            with contextlib.suppress(Undrainable):
                if not await self._drain_for_delete(observed, task):
                    return False
        entries = [_entry(observed.ref, None, ruling)] if observed.in_use else []
        try:
            await adapter.delete(observed.ref)
        except CloudError as error:
            if error.info.class_ in ("transient", "internal"):  # It may have been carried out.
                await self._note_delete(entries, task)
            raise
        if self._drain:
            self._drain.give_up_nodes()
        await self._note_delete(entries, task)
        return True

    async def _drain_for_delete(self, observed: Observation, task: DeleteTask) -> bool:
        """A move off a pool that is whole is voluntary, so its pods can postpone it."""
        drain = self._drain_of(observed.ref, MoveDrain if task.mandate == "policy" else Drain)
        if not isinstance(drain, MoveDrain):
            return await drain.empty()
        try:
            return await drain.empty_step(voluntary=not observed.is_degraded)
        except Postponed as cause:
            raise CloudError("denied", f"the move is put off, as {cause}") from None

    async def _note_delete(self, entries: list[Destroyed], task: DeleteTask) -> None:
        if task.off_record:
            self._checkpoint.destroyed = entries
        else:
            await self._store.destroyed(self._stack, entries)

    async def update(
        self,
        desired: DesiredResource[Any],
        observed: Observation,
        changes: list[Change],
        grounds: Sequence[Grounds],
    ) -> list[Change] | None:
        """Gives the changes that were sent. Nothing is sent unless all of them are allowed.

        None if a step towards a shrink was taken instead: the caller must observe and ask again.
        """
        allowed = self.check(observed, changes, grounds)
        adapter = self._registry.adapter(observed.ref.kind)
        shrink = None
        if isinstance(adapter, Shrinkable):
            shrink = await adapter.shrink(desired, observed, changes)
        with contextlib.suppress(Undrainable):
            if shrink and not await self._may_resize(shrink, observed, allowed):
                return None
        sent = await adapter.update(desired, observed, changes)
        if sent and shrink and not shrink.size:
            self._drain_of(shrink.pool).give_up_nodes()
        await self._note(observed, sent, allowed)
        return sent

    async def check_create(
        self, desired: DesiredResource[Any], ref: ResourceRef, grounds: Sequence[Grounds]
    ) -> None:
        """A create can shrink something else, as a scaling policy with a low maximum does."""
        changes = await self._registry.adapter(ref.kind).side_effects(desired, ref)
        target = Observation(ref=ref.with_ownership(None), phase="ready", delivered=True)
        allowed = self.check(target, changes, grounds)
        entries = [_entry(ref, c, allowed[c.field]) for c in changes if c.field in allowed]
        await self._store.destroyed(self._stack, entries)

    async def rollback(self, observed: Observation, changes: list[Change]) -> None:
        """Take back a growth that found no capacity, even if protected: the old count stays."""
        growth = observed.model_copy(update={"delivered": False})
        if isinstance(authorize(growth, None, [Abandonment()]), ErrorInfo):
            return  # The machines have come after all.
        adapter = self._registry.adapter(observed.ref.kind)
        for change in changes:
            # If some of the new machines came, the cloud could pick a busy old one instead.
            is_half_filled = (
                change.field == "nodes" and 0 < change.before < observed.running < change.after
            )
            if is_half_filled and isinstance(adapter, Shrinkable):
                back = Change(field="nodes", before=observed.running, after=change.before)
                await self._drain_growth(Shrink(observed.ref, back), observed)
        await adapter.rollback(observed, changes)

    async def _drain_growth(self, shrink: Shrink, observed: Observation) -> None:
        self._poller.restart("making")  # The wait for capacity may have used up its time.
        async with self.lifting_cordons():
            with contextlib.suppress(Undrainable):
                while not await self._may_resize(shrink, observed, {"nodes": "never_delivered"}):
                    continue

    def check(
        self, observed: Observation, changes: list[Change], grounds: Sequence[Grounds]
    ) -> dict[str, Authority]:
        """The authority for each change that destroys, by field. Raises `Refused`."""
        allowed: dict[str, Authority] = {}
        for change in changes:
            if change.effect != "harmless":
                authority = _require(authorize(observed, change, grounds))
                allowed |= {change.field: authority} if change.destroys else {}
        return allowed

    async def _may_resize(
        self, shrink: Shrink, observed: Observation, allowed: dict[str, Authority]
    ) -> bool:
        """Take one step towards a pool that a new size would cost no undrained node."""
        adapter, drain = self._registry.adapter(observed.ref.kind), self._drain_of(shrink.pool)
        assert isinstance(adapter, Shrinkable)
        if not shrink.size:
            return await drain.empty()
        asked = False
        try:
            if not (surplus := await adapter.surplus(shrink)):
                return True
            machines = await drain.choose(surplus)
            if not await drain.empty(machines):
                return False
            asked = True
            await adapter.remove_nodes(shrink, machines)
        except CloudError as error:
            if asked and error.info.class_ in ("transient", "internal"):
                # It may have been carried out.
                await self._note(observed, [shrink.change], allowed)
            if error.info.class_ != "denied":
                raise
            await drain.leave_choice_to_cloud(error, f"grant {adapter.shrink_permissions}")
            return True
        drain.give_up_nodes()
        await self._note(observed, [shrink.change], allowed)
        await self._poller.pause("making", "its surplus machines to stop")
        return False

    async def _note(
        self, observed: Observation, sent: list[Change], allowed: dict[str, Authority]
    ) -> None:
        """A shrink may take several calls, and is reported once, from its first size."""
        fresh = [c for c in sent if c.field in allowed and c.field not in self._noted]
        self._noted |= {change.field for change in fresh}
        entries = [_entry(observed.ref, change, allowed[change.field]) for change in fresh]
        await self._store.destroyed(self._stack, entries)

    def _drain_of(self, pool: ResourceRef, kind: type[Drain] = Drain) -> Drain:
        if self._drain is None:
            cordons = Cordons(self._registry, self._store, self._stack, pool)
            self._drain = kind(cordons, self._poller, self.warnings)
        return self._drain


async def scale(
    ref: ResourceRef, fleet: "Fleet", status: "FleetStatus", replicas: int, least: int
) -> None:
    """An autoscaler's step. It shows in the autoscaler's own decisions, so it is not recorded."""
    if replicas < status.replicas:
        change = Change(field="replicas", before=status.replicas, after=replicas)
        change.effect = "disruptive"
        # The ref's `protect` is about the autoscaler itself, and not about the count.
        target = Observation(ref=ref.with_ownership(None), phase="ready", delivered=True)
        _require(authorize(target, change, [Policy(least)]))
    await fleet.scale(status, replicas)


def _require(ruling: Authority | ErrorInfo) -> Authority:
    if isinstance(ruling, ErrorInfo):
        raise Refused(ruling)
    return ruling


def _entry(ref: ResourceRef, change: Change | None, authority: Authority) -> Destroyed:
    action = "delete"
    if change and change.deletes:
        action = f"delete {change.field}"
    elif change:
        action = f"{change.field}: {change.before} to {change.after}"
    return Destroyed(key=ref.key, kind=ref.kind, name=ref.name, action=action, authority=authority)
