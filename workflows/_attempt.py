"""One candidate's try for a resource, from recording its name to its result."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal

from temporalio import workflow

from moorage.decisions.classify import is_protected
from moorage.decisions.roles import still_kept
from moorage.decisions.verdict import describe
from moorage.model.children import Removal, ResourceTask
from moorage.model.errors import Fault, fault
from moorage.model.messages import (
    AWAIT_ROOM,
    CONVERGE,
    Convergence,
    ConvergeTask,
    RemoveTask,
    RoomTask,
)
from moorage.model.report import Activity, Attempt
from moorage.model.resource import Handle, Mark, Option, Seen
from moorage.model.state import Thing
from moorage.workflows._temporal import call, change, now
from moorage.workflows.delete import remove

_TRIES = 3
"""For a create that the cloud accepts and then fails for reasons of its own."""


@dataclass(eq=False)
class Contender:
    task: ResourceTask
    option: Option
    rivals: list[str]
    publish: Callable[[list[Thing]], Awaitable[None]]
    resumes: Handle | None = None

    began: float = field(default_factory=now)
    recorded: Handle | None = None
    """What it has put in the record, and must be cleared away if it loses."""
    slow: bool = False
    """It has been handed back, so it no longer keeps the next candidate from starting."""
    shortage: Fault | None = None
    waiting_for: str = ""
    crowded: bool = False
    attempt: Attempt | None = None
    running: "asyncio.Task[Convergence]" = field(init=False)

    def __post_init__(self) -> None:
        self.running = asyncio.create_task(self._run())

    @property
    def address(self) -> str:
        return self.option.handle.address

    @property
    def displaces(self) -> Seen | None:
        """What stands at its address, and must be redeployed or deleted first."""
        old = self.task.finding.current
        return old if old and old.handle.address == self.address else None

    def activity(self) -> Activity:
        candidate = self.option.handle.candidate
        if self.waiting_for:
            return Activity(candidate=candidate, state="waiting", waiting_for=self.waiting_for)
        return Activity(candidate=candidate, address=self.address)

    def discard(self, result: Convergence | None, *, undecided: bool = False) -> list[Thing]:
        """Give up what it recorded. Without a result, it is being stopped in mid-flight."""
        recorded, self.recorded = self.recorded, None
        if recorded is None:
            return []
        if result and result.leaves == "nothing":
            return [Thing(handle=recorded, role="gone")]
        handle = result.handle if result else recorded
        if result and result.keeps and result.seen:
            why = fault("conflict", "it did not become ready, but it runs or may hold data")
            return [Thing(handle=result.seen.handle, role="kept", stuck=why)]
        unsettled = result.leaves == "unknown" if result else not self.slow
        self.task.doomed.append(handle)
        if undecided:
            inherited = self._is_inherited(handle)
            return [
                Thing(handle=handle, role="abandoned", unsettled=unsettled, inherited=inherited)
            ]
        return [Thing(handle=handle, role="doomed", unsettled=unsettled)]

    def _is_inherited(self, handle: Handle) -> bool:
        return handle.id in self.task.inherited

    async def _run(self) -> Convergence:
        if old := self.displaces:
            if self.task.want.node.can_redeploy(old):
                await self.publish([])
                return await self._converge(self.option.handle.marked(old.handle.mark), "redeploy")
            if why := await self._delete_first(old.handle):
                return self._refused(why)
        for _ in range(_TRIES - 1):
            result = await self._make()
            if not result.retry:
                return result
            await self.publish(self.discard(result))
        return await self._make()

    async def _make(self) -> Convergence:
        if why := await self._await_free_name():
            return self._refused(why)
        handle = self.resumes or self.option.handle.marked(self._fresh_mark())
        self.recorded, self.resumes = handle, None
        inherited = self._is_inherited(handle)
        await self.publish([Thing(handle=handle, role="attempt", inherited=inherited)])
        return await self._converge(handle, "make")

    async def _converge(self, handle: Handle, mode: Literal["make", "redeploy"]) -> Convergence:
        request = ConvergeTask(
            want=self.task.want,
            handle=handle,
            mode=mode,
            consent=self.task.consent,
            approved=self.task.approved,
            new_target=self.task.new_target,
            inherited=self._is_inherited(handle),
            market=self.option.market,
            attached=self.task.attached if mode == "redeploy" else [],
            rivals=self.rivals,
            hand_back=["shortage", "patience"] if mode == "make" else [],
        )
        summary = f"Make `{handle.name}` {describe(handle.candidate)}".strip()
        while (result := await change(self.task.route, CONVERGE, request, summary)).lingering:
            self.slow, self.shortage = True, result.fault
            request.hand_back = [] if result.fault else ["shortage"]
            request.memory = result.memory
        return result

    async def _await_free_name(self) -> Fault | None:
        task = self.task
        if all(handle.address != self.address for handle in task.doomed):
            return None
        self.waiting_for = f"the last `{self.option.handle.name}` to be removed"
        await self.publish([])
        room = RoomTask(stack=task.want.stack, address=self.address, timeout=task.want.node.timeout)
        done = await call(task.route, AWAIT_ROOM, room, "Wait for the name to be free")
        if done.fault is None:
            task.doomed = [handle for handle in task.doomed if handle.address != self.address]
        self.waiting_for = ""
        for kept in done.kept:
            if kept.handle.address == self.address and not self.resumes:
                return self._take_over(kept)
        return done.fault

    def _take_over(self, kept: Thing) -> Fault | None:
        """The loser that had this name has filled, and is as good as a new one."""
        if not self.task.take_over(kept.handle):
            return still_kept(kept)
        self.resumes = kept.handle
        self.option = Option(handle=kept.handle.marked(None), region=self.option.region)
        return None

    async def _delete_first(self, old: Handle) -> Fault | None:
        task, want = self.task, self.task.want
        self.waiting_for = f"the old `{old.name}` to be deleted"
        await self.publish([])
        for handle in [*task.attached, old]:
            removal = RemoveTask(
                stack=want.stack,
                scope=want.scope,
                handle=handle,
                timeout=want.node.timeout,
                mandate="approval" if task.consent else None,
                drain=True,
            )
            done = await remove(Removal(route=task.route, task=removal))
            task.row.warnings += done.warnings
            if done.fault:
                return done.fault
        task.finding.current, self.waiting_for = None, ""
        return None

    def _fresh_mark(self) -> Mark:
        task, node = self.task, self.task.want.node
        # What was adopted stays so when it is taken off for an update and put back.
        adopted = bool(task.finding.mark and task.finding.mark.adopted)
        mark = Mark(
            stack=task.want.stack,
            key=node.key,
            generation=task.finding.generation,
            stamp=workflow.uuid4().hex[:6],
            expires=task.expires,
            adopted=adopted and node.parent is not None,
            yields=node.yield_terms,
        )
        return mark.model_copy(update={"protect": is_protected(node, mark)})

    def _refused(self, why: Fault) -> Convergence:
        return Convergence(handle=self.option.handle, fault=why, leaves="nothing")
