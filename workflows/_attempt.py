"""One candidate's try for a resource, from recording its name to its result."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal

from temporalio import workflow

from moorage.decisions.classify import is_protected
from moorage.decisions.roles import still_kept
from moorage.decisions.verdict import describe
from moorage.model.children import Deletion, ResourceTask
from moorage.model.errors import ErrorInfo, error_info
from moorage.model.messages import (
    AWAIT_ROOM,
    CONVERGE,
    ConvergeResult,
    ConvergeTask,
    DeleteTask,
    CleanUpWait,
)
from moorage.model.report import Operation, AttemptResult
from moorage.model.resource import ResourceRef, Ownership, Offering, Observation
from moorage.model.state import TrackedResource
from moorage.workflows._temporal import call, change, now
from moorage.workflows.delete import remove

_TRIES = 3
"""For a create that the cloud accepts and then fails for reasons of its own."""


@dataclass(eq=False)
class Contender:
    task: ResourceTask
    offering: Offering
    rivals: list[str]
    publish: Callable[[list[TrackedResource]], Awaitable[None]]
    resumes: ResourceRef | None = None

    began: float = field(default_factory=now)
    recorded: ResourceRef | None = None
    """What it has put in the record, and must be cleared away if it loses."""
    slow: bool = False
    """It has been handed back, so it no longer keeps the next candidate from starting."""
    shortage: ErrorInfo | None = None
    waiting_for: str = ""
    crowded: bool = False
    attempt: AttemptResult | None = None
    running: "asyncio.Task[Convergence]" = field(init=False)

    def __post_init__(self) -> None:
        self.running = asyncio.create_task(self._run())

    @property
    def address(self) -> str:
        return self.offering.ref.address

    @property
    def displaces(self) -> Observation | None:
        """What stands at its address, and must be redeployed or deleted first."""
        old = self.task.observed_state.current
        return old if old and old.ref.address == self.address else None

    def activity(self) -> Operation:
        candidate = self.offering.ref.candidate
        if self.waiting_for:
            return Operation(candidate=candidate, state="waiting", waiting_for=self.waiting_for)
        return Operation(candidate=candidate, address=self.address)

    def discard(
        self, result: ConvergeResult | None, *, undecided: bool = False
    ) -> list[TrackedResource]:
        """Give up what it recorded. Without a result, it is being stopped in mid-flight."""
        recorded, self.recorded = self.recorded, None
        if recorded is None:
            return []
        if result and result.leaves == "nothing":
            return [TrackedResource(ref=recorded, role="gone")]
        ref = result.ref if result else recorded
        if result and result.keeps and result.observed:
            error = error_info("conflict", "it did not become ready, but it runs or may hold data")
            return [TrackedResource(ref=result.observed.ref, role="kept", stuck=error)]
        unacknowledged = result.leaves == "unknown" if result else not self.slow
        self.task.pending_deletion.append(ref)
        if undecided:
            inherited = self._is_inherited(ref)
            return [
                TrackedResource(
                    ref=ref, role="abandoned", unacknowledged=unacknowledged, inherited=inherited
                )
            ]
        return [TrackedResource(ref=ref, role="pending_deletion", unacknowledged=unacknowledged)]

    def _is_inherited(self, ref: ResourceRef) -> bool:
        return ref.id in self.task.inherited

    async def _run(self) -> ConvergeResult:
        if old := self.displaces:
            if self.task.resource.node.can_redeploy(old):
                await self.publish([])
                return await self._converge(
                    self.offering.ref.with_ownership(old.ref.ownership), "redeploy"
                )
            if error := await self._delete_first(old.ref):
                return self._refused(error)
        for _ in range(_TRIES - 1):
            result = await self._make()
            if not result.retry:
                return result
            await self.publish(self.discard(result))
        return await self._make()

    async def _make(self) -> ConvergeResult:
        if error := await self._await_free_name():
            return self._refused(error)
        ref = self.resumes or self.offering.ref.with_ownership(self._fresh_mark())
        self.recorded, self.resumes = ref, None
        inherited = self._is_inherited(ref)
        await self.publish([TrackedResource(ref=ref, role="attempt", inherited=inherited)])
        return await self._converge(ref, "make")

    async def _converge(
        self, ref: ResourceRef, mode: Literal["make", "redeploy"]
    ) -> ConvergeResult:
        request = ConvergeTask(
            resource=self.task.resource,
            ref=ref,
            mode=mode,
            approved=self.task.approved,
            approved_fields=self.task.approved_fields,
            new_target=self.task.new_target,
            inherited=self._is_inherited(ref),
            capacity_pool=self.offering.capacity_pool,
            attached=self.task.attached if mode == "redeploy" else [],
            rivals=self.rivals,
            return_early=["shortage", "patience"] if mode == "make" else [],
        )
        summary = f"Make `{ref.name}` {describe(ref.candidate)}".strip()
        while (result := await change(self.task.route, CONVERGE, request, summary)).stalled:
            self.slow, self.shortage = True, result.error
            request.return_early = [] if result.error else ["shortage"]
            request.checkpoint = result.checkpoint
        return result

    async def _await_free_name(self) -> ErrorInfo | None:
        task = self.task
        if all(ref.address != self.address for ref in task.pending_deletion):
            return None
        self.waiting_for = f"the last `{self.offering.ref.name}` to be removed"
        await self.publish([])
        room = CleanUpWait(
            stack=task.resource.stack, address=self.address, timeout=task.resource.node.timeout
        )
        done = await call(task.route, AWAIT_ROOM, room, "Wait for the name to be free")
        if done.error is None:
            task.pending_deletion = [
                ref for ref in task.pending_deletion if ref.address != self.address
            ]
        self.waiting_for = ""
        for kept in done.kept:
            if kept.ref.address == self.address and not self.resumes:
                return self._take_over(kept)
        return done.error

    def _take_over(self, kept: TrackedResource) -> ErrorInfo | None:
        """The loser that had this name has filled, and is as good as a new one."""
        if not self.task.take_over(kept.ref):
            return still_kept(kept)
        self.resumes = kept.ref
        self.offering = Offering(ref=kept.ref.with_ownership(None), region=self.offering.region)
        return None

    async def _delete_first(self, old: ResourceRef) -> ErrorInfo | None:
        task, resource = self.task, self.task.resource
        self.waiting_for = f"the old `{old.name}` to be deleted"
        await self.publish([])
        for ref in [*task.attached, old]:
            removal = DeleteTask(
                stack=resource.stack,
                identity=resource.identity,
                ref=ref,
                timeout=resource.node.timeout,
                mandate="approval" if task.approved else None,
                drain=True,
            )
            done = await remove(Deletion(route=task.route, task=removal))
            task.status.warnings += done.warnings
            if done.error:
                return done.error
        task.observed_state.current, self.waiting_for = None, ""
        return None

    def _fresh_mark(self) -> Ownership:
        task, node = self.task, self.task.resource.node
        # What was adopted stays so when it is taken off for an update and put back.
        adopted = bool(task.observed_state.ownership and task.observed_state.ownership.adopted)
        ownership = Ownership(
            stack=task.resource.stack,
            key=node.key,
            generation=task.observed_state.generation,
            uid=workflow.uuid4().hex[:6],
            expires=task.expires,
            adopted=adopted and node.parent is not None,
            yields=node.yield_terms,
        )
        return ownership.model_copy(update={"protect": is_protected(node, ownership)})

    def _refused(self, error: ErrorInfo) -> ConvergeResult:
        return ConvergeResult(ref=self.offering.ref, error=error, leaves="nothing")
