"""Bringing a stack's resources to ready, each as soon as what it needs is."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError

from moorage.decisions.statuses import finish_status, skipped_status, waiting_status
from moorage.model.children import ResourceResult, ResourceTask
from moorage.model.errors import error_info
from moorage.model.graph import ResourceNode, ResolvedResource
from moorage.model.messages import ObservedState, PlanResult
from moorage.model.plan import Step
from moorage.model.report import AttemptResult, ResourceStatus
from moorage.model.resource import ResourceRef
from moorage.model.state import Entry, StateUpdate, Record
from moorage.workflows._run import Run, together
from moorage.workflows._temporal import now, post

_ATTEMPTS_CARRIED = 3
"""From one turn's row to the next. Each is stored several times a round in the run's history."""


@dataclass
class Site:
    """One layout of resources. A move of region lays part of the stack out again elsewhere."""

    results: dict[str, ResourceResult] = field(default_factory=dict)
    observed_states: dict[str, ObservedState] = field(default_factory=dict)
    provisional: bool = False
    regions: dict[str, list[str]] = field(default_factory=dict)
    """Where a resource must go, by key."""


class Rollout:
    def __init__(self, run: Run, planned: PlanResult, record: Record, expires: int | None) -> None:
        self.run, self.nodes = run, run.graph.nodes
        self.steps = {step.key: step for step in planned.plan.steps}
        self.known_ref = Site(observed_states=dict(planned.observed_states))
        self.impatient: set[str] = set()
        """Those whose `wait` is spent by a move of region, not by themselves."""
        self.may_preempt: set[str] = set()
        """Those of them for whom every region has been tried."""
        self.attempts: dict[str, list[AttemptResult]] = {}
        """Over all of a resource's turns."""
        self._allowances, self._expires = planned.allowances, expires
        self._doomed = {
            key: _losers(record, key, planned.observed_states[key]) for key in self.nodes
        }
        self._planned = planned.observed_states
        self._touched: set[str] = set()

    def settle_at_once(self, leave: Collection[str]) -> None:
        """Fill in the rows, and settle without a child each resource that needs nothing."""
        for key, node in self.nodes.items():
            observed_state, results = self.known_ref.observed_states[key], self.known_ref.results
            open_needs = [need for need in node.needs if not self._is_ready(need, self.known_ref)]
            status = waiting_status(node, open_needs, now())
            if observed_state.current and (
                key in leave or (self.steps[key].action == "none" and not open_needs)
            ):
                status = finish_status(status, observed_state.current, None, now())
                results[key] = ResourceResult(status=status, observed=observed_state.current)
            elif key in leave:
                status = skipped_status(node.kind, "left for `moorage up`", now())
                results[key] = ResourceResult(status=status)
            status.warnings += observed_state.warnings
            self.run.report.resources[key] = status

    async def settle(self, keys: Collection[str], site: Site) -> None:
        for key in keys:
            site.results.pop(key, None)
        await together([asyncio.create_task(self._settle(key, site)) for key in keys])

    def descendants(self, key: str) -> list[str]:
        found = {key: None}
        for other, node in self.nodes.items():
            if not found.keys().isdisjoint(node.needs):
                found[other] = None
        return list(found)[1:]

    async def _settle(self, key: str, site: Site) -> None:
        node = self.nodes[key]
        await self._await_needs(node, site)
        if blocker := next((n for n in node.needs if not self._can_build_on(n, node, site)), None):
            result = ResourceResult(
                status=skipped_status(node.kind, f"`{blocker}` is not ready", now())
            )
        else:
            outputs = {need: site.results[need].status.outputs for need in node.needs}
            result = await self._converge(self.run.graph.resource(key, outputs), site)
        self.run.report.resources[key] = result.status
        if result.status.state == "cancelled" and workflow.cancellation_reason() is not None:
            raise asyncio.CancelledError
        if result.status.error:  # Told first, or the news of a move of region could overtake it.
            await self.run.show(key, result.status)
            site.results[key] = result
        else:
            site.results[key] = result
            await self.run.show(key, result.status)

    async def _await_needs(self, node: ResourceNode, site: Site) -> None:
        def open_needs() -> list[str]:
            return [need for need in node.needs if need not in site.results]

        while waiting := open_needs():
            # Only the first few are named, so only their ends are worth a word.
            await workflow.wait_condition(lambda: open_needs()[:3] != waiting[:3])
            if still := open_needs():
                await self.run.show(
                    node.key, waiting_status(node, still, self.run.report.started or 0)
                )

    async def _converge(self, resource: ResolvedResource, site: Site) -> ResourceResult:
        key, node = resource.node.key, resource.node
        observed_state, step = site.observed_states.get(key, ObservedState()), self.steps[key]
        stale = observed_state.inputs != resource.digest or node.parent in self._touched
        status = ResourceStatus(kind=node.kind, warnings=list(observed_state.warnings))
        if observed_state.current and step.action == "none" and not stale:
            entry = Entry.of(resource, self.nodes[key].digest, observed_state.current.revisit)
            await post(resource.stack, StateUpdate(entries={key: entry}))
            return ResourceResult(
                status=finish_status(status, observed_state.current, None, now()),
                observed=observed_state.current,
            )

        made_in_this_run = step.action == "create" and key in self._touched
        self._touched.add(key)
        if key in self.impatient:
            node.strategy = node.strategy.model_copy(update={"wait": 0})
            node.preempt &= key in self.may_preempt
            status.attempts = self.attempts.get(key, [])[-_ATTEMPTS_CARRIED:]
        carried, resource.handed_over = len(status.attempts), observed_state.handed_over
        task = ResourceTask(
            route=self.run.route,
            resource=resource,
            digest=self.nodes[key].digest,
            observed_state=observed_state,
            stale=stale,
            approved=made_in_this_run or (step.needs_consent and step.action != "none"),
            approved_fields=None
            if made_in_this_run
            else _approved_fields(step, self._planned[key]),
            new_target=self._has_new_target(key),
            replace=key in self.run.options.replace and not made_in_this_run,
            attached=[
                found.current.ref
                for other, found in site.observed_states.items()
                if found.current and other in self.nodes and self.nodes[other].parent == key
            ],
            pending_deletion=self._doomed[key],
            inherited=[ref.id for ref in observed_state.resumable],
            allowance=self._allowances.get(key),
            expires=self._expires,
            provisional=site.provisional,
            regions=site.regions.get(key),
            status=status,
        )
        try:
            result = await self.run.child(
                "Resource", key, f"Bring up {key}, a {node.kind}", task, ResourceResult
            )
        except ChildWorkflowError as error:
            cause = error_info("internal", f"its workflow ended early: {error.cause}")
            return ResourceResult(status=finish_status(status, None, cause, now()))
        self._doomed[key] = result.pending_deletion
        self.attempts[key] = [*self.attempts.get(key, []), *result.status.attempts[carried:]][-100:]
        site.observed_states[key] = observed_state.model_copy(update={"resumable": []})
        if result.observed and result.status.state == "ready":
            site.observed_states[key] = ObservedState(
                inputs=resource.digest,
                current=result.observed,
                ownership=result.observed.ref.ownership,
                retired=[*observed_state.retired, *result.retired],
            )
        return result

    def _has_new_target(self, key: str) -> bool:
        """Whether any machines that the plan did not count for it are this run's own work."""
        actions = {self.steps[need].action for need in self.nodes[key].needs} - {"none"}
        counted = self._planned[key].inputs is not None and not self._planned[key].side_effects
        return bool(actions) and (counted or actions == {"create"})

    def _is_ready(self, key: str, site: Site) -> bool:
        return key in site.results and site.results[key].status.state == "ready"

    def _can_build_on(self, need: str, node: ResourceNode, site: Site) -> bool:
        """What hangs on a parent is put back even if the parent's update failed."""
        observed = site.results[need].observed
        still_stands = need == node.parent and observed is not None and observed.phase == "ready"
        return self._is_ready(need, site) or (
            still_stands and self.steps[node.key].action != "create"
        )


def _losers(record: Record, key: str, observed_state: ObservedState) -> list[ResourceRef]:
    """The plan may have found a use for one that the record has as doomed."""
    desired = [
        *observed_state.resumable,
        *([observed_state.current.ref] if observed_state.current else []),
    ]
    spared = {ref.id for ref in [*desired, *observed_state.retired]}
    return [
        *(h for h in record.refs("pending_deletion", key=key) if h.id not in spared),
        *observed_state.leftovers,
    ]


def _approved_fields(step: Step, planned: ObservedState) -> list[str] | None:
    """None where the plan showed a replacement, or that there may be one."""
    if step.action == "replace" or (planned.current and planned.inputs is None):
        return None
    return [change.field for change in step.changes]
