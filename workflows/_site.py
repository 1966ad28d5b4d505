"""Bringing resources to ready, each as soon as what it needs is ready."""

import asyncio
import copy
from collections.abc import Collection
from dataclasses import dataclass, field

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError

from moorage.decisions.attempt_log import ATTEMPTS_SHOWN
from moorage.decisions.groups import movable_groups, raced_needs
from moorage.decisions.health import health_of
from moorage.decisions.statuses import finish_status, skipped_status, waiting_status
from moorage.model.action import Action
from moorage.model.children import ResourceResult, ResourceTask
from moorage.model.errors import error_info
from moorage.model.graph import ResolvedResource, ResourceNode
from moorage.model.keep import Watched
from moorage.model.messages import ObservedState, PlanResult
from moorage.model.report import AttemptResult, ResourceStatus
from moorage.model.resource import Observation, ResourceRef
from moorage.model.state import Entry, Record, StateUpdate
from moorage.workflows._run import Run
from moorage.workflows._temporal import await_all, now
from moorage.workflows.resource import ResourceWorkflow


class ApplyContext:
    """What all the sites of one run share."""

    def __init__(self, run: Run, planned: PlanResult, expires: int | None) -> None:
        self.run, self.planned, self.expires = run, planned, expires
        self.graph = run.graph
        self.steps = {step.key: step for step in planned.plan.steps}
        groups = movable_groups(run.graph.nodes, self.steps, planned.states)
        self.raced = {key: raced_needs(run.graph.nodes, groups, key) for key in run.graph.nodes}
        self.pending_deletion = {
            key: _leftovers(run.record, key, planned.states[key]) for key in run.graph.nodes
        }
        for key, refs in self.pending_deletion.items():
            if any(run.graph.nodes[key].gpus):
                refs += [ref for ref in planned.lingering if ref.key != key]
        self.attempts: dict[str, list[AttemptResult]] = {}
        """Over all of a resource's turns."""
        self.touched: set[str] = set()
        """The keys for which this run has started a workflow."""

    def ready_by(self, key: str) -> float | None:
        """A timer's run repairs a stack that stands, and has no time to wait for better offers."""
        run, policy = self.run, self.graph.nodes[key].placement
        return None if run.is_a_timers else policy.ready_by(run.report.started or now())

    def move(self, key: str, cloud: str) -> None:
        """Take a portable resource's layout and plan on that cloud."""
        plan = self.planned.races[key][cloud]
        self.graph.move(key, cloud)
        self.steps.update(plan.steps)
        self.planned.states.update(plan.states)
        for part, existing in plan.states.items():
            self.pending_deletion.setdefault(part, _leftovers(self.run.record, part, existing))

    def on(self, key: str, cloud: str) -> "ApplyContext":
        """A copy that has moved. It shares the attempts and leftovers, which count on any cloud."""
        other = copy.copy(self)
        other.graph, other.steps = self.graph.on(key, cloud), dict(self.steps)
        other.planned = self.planned.model_copy(update={"states": dict(self.planned.states)})
        other.move(key, cloud)
        return other


@dataclass
class Site:
    """One layout of a stack's resources. Region failover adds one for each region that it tries."""

    context: ApplyContext
    states: dict[str, ObservedState]
    results: dict[str, ResourceResult] = field(default_factory=dict)

    async def bring_up(self, keys: Collection[str]) -> None:
        """Bring each key to ready or to an error, however often it has been tried before."""
        for key in keys:
            self.results.pop(key, None)
        await await_all([asyncio.create_task(self._bring_up(key)) for key in keys])

    def result_of(self, key: str) -> ResourceResult | None:
        return self.results.get(key)

    def is_ready(self, key: str) -> bool:
        result = self.result_of(key)
        return result is not None and result.status.state == "ready"

    def watched(self, key: str) -> dict[str, Watched | None]:
        """What `keep` is to know of the key as it stands now. Empty if there is nothing new."""
        graph, seen = self.context.graph, self._seen(key)
        node = graph.nodes[key]
        if seen and seen.jobs and seen.ref.ownership:
            bare = node.model_copy(update={"spec": {}})  # A manifest's objects can be large.
            resource = ResolvedResource(stack=graph.stack, identity=graph.identity, node=bare)
            return {key: Watched(resource=resource, ref=seen.ref, health=health_of(seen))}
        if node.keep is None:  # With its inputs unknown, its Jobs were not looked at.
            return {key: None} if seen and self.states[key].inputs else {}
        outputs = {need: each.outputs for need in node.needs if (each := self._seen(need))}
        if seen is None or seen.ref.ownership is None or len(outputs) < len(node.needs):
            return {}
        resource = graph.resolve(key, outputs)
        return {key: Watched(resource=resource, ref=seen.ref, health=health_of(seen))}

    def _seen(self, key: str) -> Observation | None:
        """A change that failed may have been taken back since its last observation."""
        result = self.result_of(key)
        if result and result.observed and result.status.state in ("ready", "degraded"):
            return result.observed
        return self.states[key].current

    async def _bring_up(self, key: str) -> None:
        graph = self.context.graph
        node = graph.nodes[key]
        needs = await self._await_needs(node)
        if blocker := next((n for n in needs if not self._can_build_on(n, needs[n], node)), None):
            status = skipped_status(node.kind, f"`{blocker}` is not ready", now())
            result = ResourceResult(status=status)
        else:
            outputs = {need: result.status.outputs for need, result in needs.items()}
            result = await self._converge(graph.resolve(key, outputs))
        await self._record_result(key, result)

    async def _record_result(self, key: str, result: ResourceResult) -> None:
        self.context.run.report.resources[key] = result.status
        if result.status.state == "cancelled" and workflow.cancellation_reason() is not None:
            raise asyncio.CancelledError
        self.results[key] = result
        await self.context.run.show(key, result.status, watched=self.watched(key))

    async def _await_needs(self, node: ResourceNode) -> dict[str, ResourceResult]:
        """One need that has failed ends the wait, as the others may never come."""

        def open_needs() -> list[str]:
            results = {need: self.result_of(need) for need in node.needs}
            if any(r and not self._can_build_on(need, r, node) for need, r in results.items()):
                return []
            return [need for need, result in results.items() if result is None]

        while waiting := open_needs():
            # Only the first few are named, so only their ends are worth an update.
            await workflow.wait_condition(lambda: open_needs()[:3] != waiting[:3])
            if still := open_needs():
                since = self.context.run.report.started or 0
                status = waiting_status(node, still, since, self.context.raced.get(node.key, ()))
                await self.context.run.show(node.key, status)
        return {need: result for need in node.needs if (result := self.result_of(need))}

    def _can_build_on(self, need: str, result: ResourceResult, node: ResourceNode) -> bool:
        """A child that was taken off for its parent's update is put back even if that failed."""
        still_works = need == node.parent and result.observed and result.observed.phase == "ready"
        still_works = still_works or result.status.state == "degraded"
        is_new = self.context.steps[node.key].action == "create"
        return result.status.state == "ready" or bool(still_works and not is_new)

    async def _converge(self, resource: ResolvedResource) -> ResourceResult:
        context, key = self.context, resource.node.key
        task = self._task_for(resource)
        current = task.existing.current
        if current and context.steps[key].action == "none" and not task.stale:
            entry = Entry.of(resource, task.digest, current.revisit)
            await context.run.update_state(StateUpdate(entries={key: entry}))
            status = finish_status(task.status, current, None, now())
            return ResourceResult(status=status, observed=current, entry=entry)

        context.touched.add(key)
        summary, carried = f"Bring up {key}, a {resource.node.kind}", len(task.status.attempts)
        try:
            result = await context.run.child(ResourceWorkflow.run, task, key, summary)
        except ChildWorkflowError as failure:
            error = error_info("internal", f"its workflow ended early: {failure.cause}")
            return ResourceResult(status=finish_status(task.status, None, error, now()))
        elsewhere = [r for r in context.pending_deletion[key] if r not in task.pending_deletion]
        context.pending_deletion[key] = [*elsewhere, *result.pending_deletion]
        attempts = [*context.attempts.get(key, []), *result.status.attempts[carried:]]
        context.attempts[key] = attempts[-ATTEMPTS_SHOWN:]
        self.states[key] = _state_after(task, result)
        return result

    def _task_for(self, resource: ResolvedResource) -> ResourceTask:
        context, node, key = self.context, resource.node, resource.node.key
        run, step = context.run, context.steps[key]
        existing = self.states.get(key, ObservedState())
        created_by_this_run = step.action == "create" and key in context.touched
        resource.handed_over = existing.handed_over
        return ResourceTask(
            route=run.route,
            resource=resource,
            digest=context.graph.nodes[key].digest,
            existing=existing,
            status=ResourceStatus(kind=node.kind, warnings=list(existing.warnings)),
            stale=existing.inputs != resource.digest or node.parent in context.touched,
            approved=created_by_this_run or (step.needs_consent and step.action != "none"),
            approved_fields=None if created_by_this_run else self._approved_fields(key),
            takes_along=step.takes_along,
            new_target=self._has_new_target(node),
            replace=key in run.options.replace and not created_by_this_run,
            attached=[*self._attached(key), *self._dropped_in_the_way(existing.current)],
            pending_deletion=context.pending_deletion[key],
            in_the_way=context.planned.lingering if key in context.planned.growing else [],
            allowance=context.planned.allowances.get(key),
            costing=context.planned.costings.get(key),
            expires=self._expiry(existing),
            ready_by=context.ready_by(key),
        )

    def _attached(self, key: str) -> list[ResourceRef]:
        nodes = self.context.graph.nodes
        return [
            state.current.ref
            for other, state in self.states.items()
            if state.current and other in nodes and nodes[other].parent == key
        ]

    def _dropped_in_the_way(self, current: Observation | None) -> list[ResourceRef]:
        """What has left the file is deleted last, unless a change needs it taken off first."""
        if current is None or self.context.run.is_a_timers:
            return []
        return [
            ref
            for other, state in self.states.items()
            if other not in self.context.graph.nodes
            for ref in state.retired
            if any(
                ref.address in change.detaches or (change.suspends and current.ref.holds(ref))
                for change in current.changes
            )
        ]

    def _expiry(self, existing: ObservedState) -> int | None:
        """A timer's move keeps the label as it is, since another install may have renewed it."""
        old = existing.current.ref.ownership if existing.current else None
        return old.expires if old and self.context.run.is_a_timers else self.context.expires

    def _approved_fields(self, key: str) -> list[str] | None:
        """None where the plan showed a replacement, or that there may be one."""
        step, planned = self.context.steps[key], self.context.planned.states[key]
        if step.action == "replace" or (planned.current and planned.inputs is None):
            return None
        return [change.field for change in step.changes]

    def _has_new_target(self, node: ResourceNode) -> bool:
        """Whether any machines that the plan did not count for it are this run's own work."""
        actions = {self.context.steps[need].action for need in node.needs} - {"none"}
        planned = self.context.planned.states[node.key]
        counted = planned.inputs is not None and not planned.side_effects
        return bool(actions) and (counted or actions == {"create"})


def _state_after(task: ResourceTask, result: ResourceResult) -> ObservedState:
    if result.observed is None or result.status.state != "ready":
        return task.existing.model_copy(update={"resumable": []})
    # Observed again, what the plan took for a spare may have turned out to be current.
    before, current = task.existing, result.observed.ref.id
    return ObservedState(
        inputs=task.resource.digest,
        current=result.observed,
        action=Action(verb="keep"),
        ownership=result.observed.ref.ownership,
        retired=[ref for ref in before.retired if ref.id != current] + result.retired,
        moved_from=[ref for ref in before.moved_from if ref.id != current] + result.moved_from,
        trial=result.trial or before.trial,
    )


def _leftovers(record: Record, key: str, existing: ObservedState) -> list[ResourceRef]:
    """The plan may have found a use for one that the record has as pending deletion."""
    current = [existing.current.ref] if existing.current else []
    spared = {ref.id for ref in [*existing.resumable, *current, *existing.retired]}
    recorded = record.refs("pending_deletion", key=key)
    return [*(ref for ref in recorded if ref.id not in spared), *existing.leftovers]
