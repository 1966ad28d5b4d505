"""Taking quota from stacks that agreed to yield it, and giving it back.

Both workflows of one project or account have the same id, so only one runs at a time, and no two
ever count the same GPUs.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError

from moorage.activities.converge import converge
from moorage.activities.preemption import choose_victims, next_regrowth
from moorage.activities.stack_state import await_clean_up, await_closed
from moorage.handlers.preemption import PreemptorHandlers, QuotaHandlers
from moorage.model.errors import error_info
from moorage.model.graph import Route
from moorage.model.ids import TASK_QUEUE
from moorage.model.messages import CleanUpWait, ConvergeResult, ConvergeTask
from moorage.model.preemption import (
    DryRun,
    Preemption,
    QuotaHold,
    Restoration,
    Shortfall,
    SizeOverride,
    VictimShrink,
    domain_of,
    turn_id,
)
from moorage.model.state import RunRef, StateUpdate
from moorage.workflows._temporal import child_options, now, read_activity, update_state

In = TypeVar("In")


@workflow.defn(name="Preempt")
class PreemptWorkflow(QuotaHandlers):
    @workflow.init
    def __init__(self, preemption: Preemption) -> None:
        self._route, self._task = preemption.route, preemption.task

    @workflow.run
    async def run(self, preemption: Preemption) -> None:
        watching = asyncio.create_task(self._watch_preemptor())
        plan = await read_activity(
            self._route, choose_victims, self._task, "Find the fewest victims"
        )
        if plan.ref:
            plan = await self._free_quota(plan)
        await self._tell(PreemptorHandlers.quota_freed, plan)
        if plan.ref:
            await workflow.wait_condition(lambda: self._placed is not None)
        watching.cancel()
        held, self._hold = self._hold, None
        if held and not self._placed:
            await self._give_back()

    async def _free_quota(self, plan: DryRun) -> DryRun:
        assert plan.ref
        resource, due = (
            self._task.resource,
            max((cut.override.at for cut in plan.cuts), default=now()),
        )
        by = f"{resource.stack}/{resource.node.key}"
        self._hold = QuotaHold(by=by, amounts=plan.needs, until=due + 2 * resource.node.timeout)
        if due > now():
            plan = await self._allow_grace(plan, due)
        if self._placed is not None:
            return DryRun()
        await self._tell(PreemptorHandlers.victims_chosen, [_victim(cut) for cut in plan.cuts])
        cutting = [asyncio.create_task(self._shrink(cut, plan)) for cut in plan.cuts]
        if plan.ref and (errors := [error for error in await asyncio.gather(*cutting) if error]):
            error = error_info("internal", "; ".join(errors))
            failed = Shortfall(candidate=plan.ref.candidate, error=error)
            return DryRun(shortfalls=[*plan.shortfalls, failed])
        return plan

    async def _allow_grace(self, plan: DryRun, due: float) -> DryRun:
        """Quota may come free meanwhile, so those who were warned are weighed again after it."""
        assert plan.ref
        for cut in plan.cuts:
            warned = {"in_grace": True, "nodes": cut.nodes_before, "at": due}
            await _record(cut.override, cut.override.model_copy(update=warned))
        await self._tell(PreemptorHandlers.victims_chosen, [_victim(cut) for cut in plan.cuts])
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: self._placed is not None,
                timeout=max(due - now(), 0.001),
                timeout_summary="The victims' grace",
            )
        for cut in plan.cuts:
            await _record(cut.override, cut.earlier)
        among = [cut.override.ref.address for cut in plan.cuts]
        again = self._task.model_copy(update={"candidates": [plan.ref], "among": among})
        final = await read_activity(self._route, choose_victims, again, "Weigh the victims again")
        final.shortfalls += plan.shortfalls
        return final

    async def _shrink(self, cut: VictimShrink, plan: DryRun) -> str | None:
        override = cut.override.model_copy(update={"at": now()})
        await _record(override, override)
        result = await _resize(self._route, override, override.nodes, cut=True)
        plan.warnings += result.warnings
        error = result.error
        return f"`{_victim(cut)}` could not be shrunk: {error.message}" if error else None

    async def _give_back(self) -> None:
        resource = self._task.resource
        room = CleanUpWait(
            stack=resource.stack, kind=resource.node.kind, timeout=resource.node.timeout
        )
        await read_activity(
            self._route, await_clean_up, room, "Wait for the preemptor's leftovers to go"
        )
        domain = domain_of(self._task.candidates[0], resource.identity)
        await _restore(Restoration(route=self._route, identity=resource.identity, domain=domain))

    async def _watch_preemptor(self) -> None:
        parent = workflow.info().parent
        assert parent
        run = RunRef(workflow_id=parent.workflow_id, run_id=parent.run_id)
        await read_activity(self._route, await_closed, run, "Watch the preemptor")
        self._placed = self._placed or False

    async def _tell(self, signal: Callable[[Any, In], None], message: In) -> None:
        parent = workflow.info().parent
        assert parent
        with contextlib.suppress(ApplicationError):  # It has gone, which the watch will see.
            await workflow.get_external_workflow_handle(parent.workflow_id).signal(signal, message)


@workflow.defn(name="Restore")
class RestoreWorkflow(QuotaHandlers):
    @workflow.run
    async def run(self, restoration: Restoration) -> None:
        await _restore(restoration)


async def start_when_free(
    route: Route,
    domain: str,
    run: Callable[[Any, In], Awaitable[None]],
    task: In,
    *,
    wait: bool = True,
) -> workflow.ChildWorkflowHandle[Any, None] | None:
    """Start one of the two, once the domain's last has ended. It outlives whoever starts it."""
    options = child_options(route, None, f"Share out the quota of {domain}")
    options["task_queue"] = TASK_QUEUE  # Where any command can ask what it holds.
    while True:
        try:
            return await workflow.start_child_workflow(
                run,
                task,
                id=turn_id(domain),
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
                **options,
            )
        except WorkflowAlreadyStartedError:
            if not wait:
                return None
        other = RunRef(workflow_id=turn_id(domain), run_id="")
        await read_activity(route, await_closed, other, "Wait for another stack's preemption")


async def _restore(restoration: Restoration) -> None:
    route = restoration.route
    while True:
        regrowth = await read_activity(
            route, next_regrowth, restoration, "Find a preempted pool to restore"
        )
        if (override := regrowth.override) is None:
            return
        restoration.tried.append(override.ref.address)
        if regrowth.grows and (await _resize(route, override, regrowth.nodes)).error:
            continue  # It stays owed, and its own timer tries again.
        if regrowth.nodes < override.had:
            await _record(override, override.model_copy(update={"nodes": regrowth.nodes}))
        elif override.is_only_notice or not (await _resize(route, override, None)).error:
            await _record(override, None)


async def _resize(
    route: Route, override: SizeOverride, nodes: int | None, *, cut: bool = False
) -> ConvergeResult:
    """To a fixed size, which no autoscaler may undo; or, with None, to what its file says."""
    node = override.resource.node
    spec = node.spec if nodes is None else node.spec | {"nodes": nodes, "autoscaling": None}
    at_once = node.placement.model_copy(update={"wait": 0})
    sized = node.model_copy(update={"spec": spec, "placement": at_once})
    task = ConvergeTask(
        resource=override.resource.model_copy(update={"node": sized}),
        ref=override.ref,
        mode="resize",
        approved=cut,
    )
    return await read_activity(route, converge, task, f"Resize {override.ref.name}")


async def _record(about: SizeOverride, override: SizeOverride | None) -> None:
    with contextlib.suppress(ApplicationError):  # The victim has been deleted meanwhile.
        await update_state(
            about.resource.stack, StateUpdate(overrides={about.resource.node.key: override})
        )


def _victim(cut: VictimShrink) -> str:
    return f"{cut.override.resource.stack}/{cut.override.resource.node.key}"
