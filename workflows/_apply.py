"""Applying a plan's creates, updates and replacements."""

import asyncio
from collections.abc import Collection, Mapping

from moorage.decisions.groups import movable_groups
from moorage.decisions.statuses import finish_status, skipped_status, waiting_status
from moorage.model.children import ResourceResult
from moorage.model.messages import ObservedState, PlanResult
from moorage.model.relocation import Departure
from moorage.model.report import ResourceStatus
from moorage.model.state import Entry, Intent, StateUpdate, TrackedResource
from moorage.workflows._cloud_failover import CloudFailover
from moorage.workflows._region_failover import RegionFailover
from moorage.workflows._relocation import Relocation
from moorage.workflows._run import Run
from moorage.workflows._site import ApplyContext, Site
from moorage.workflows._temporal import await_all, now


async def apply_plan(
    run: Run,
    planned: PlanResult,
    expires: int | None,
    *,
    approved: bool = False,
    skip: Collection[str] = (),
) -> "Apply":
    """The keys in `skip` are left as they are. Nothing that works is deleted yet."""
    applied = Apply(run, planned, expires)
    applied.fill_in_report(skip)
    await run.update_state(applied.opening_update(approved=approved))
    await applied.converge()
    return applied


class Apply:
    def __init__(self, run: Run, planned: PlanResult, expires: int | None) -> None:
        self.releases = {key: each.release for key, each in planned.states.items() if each.release}
        if self.releases:
            run.graph = run.graph.without(self.releases)
        self.run, self.nodes = run, run.graph.nodes
        self._context = ApplyContext(run, planned, expires)
        self._steps = self._context.steps
        self.primary = Site(self._context, dict(planned.states))
        """Where the stack ends up."""

    @property
    def needs_a_new_plan(self) -> bool:
        """Whether it has failed only for pools that have gone since the plan."""
        results = self.primary.results.values()
        failures = [each for each in results if each.status.state not in ("ready", "skipped")]
        return bool(failures) and all(each.plan_is_stale for each in failures)

    def fill_in_report(self, skip: Collection[str]) -> None:
        """A resource that needs no change is settled here, with no workflow of its own."""
        statuses = self.run.report.resources = {}
        for key, node in self.nodes.items():
            existing, results = self.primary.states[key], self.primary.results
            open_needs = [need for need in node.needs if not self.primary.is_ready(need)]
            status = waiting_status(node, open_needs, now(), self._context.raced[key])
            is_unchanged = self._steps[key].action == "none" and not open_needs
            if existing.current and (key in skip or is_unchanged):
                status = finish_status(status, existing.current, None, now())
                results[key] = ResourceResult(status=status, observed=existing.current)
            elif key in skip:
                status = skipped_status(node.kind, "left for `moorage up`", now())
                results[key] = ResourceResult(status=status)
            status.warnings += existing.warnings
            statuses[key] = status
        for key, step in self._steps.items():
            if key not in self.nodes and step.removes and key not in skip:
                waiting_for = "the rest to be ready"
                statuses[key] = ResourceStatus(
                    kind=step.kind, state="waiting", waiting_for=waiting_for
                )
        for key, release in self.releases.items():
            if key not in skip:
                status = statuses.setdefault(key, ResourceStatus(kind=self._steps[key].kind))
                status.note = f"released, as {release.reason}"
                if not release.pools:
                    finish_status(status, None, None, now()).state = "deleted"
        self.run.display()

    async def record_findings(self, skip: Collection[str]) -> None:
        """For a run with nothing to apply, which leaves the last report as it is."""
        self.fill_in_report(skip)
        update = self.opening_update(approved=False)
        update.report = update.intent = None
        await self.run.update_state(update)

    def opening_update(self, *, approved: bool) -> StateUpdate:
        """Bring the record into line with the plan, which is also how a lost one is rebuilt."""
        run, nodes = self.run, self.nodes
        update = StateUpdate(report=run.report, intent=self.intent(self._context.expires))
        update.budget = None if run.is_a_timers else run.graph.budget
        for costing in self._context.planned.costings.values():
            update.rates |= costing.rates
        for key, entry in run.record.entries.items():
            if key not in self._steps:
                update.entries[key] = None
            elif key in nodes and entry.digest != nodes[key].digest:
                update.entries[key] = entry.model_copy(update={"digest": ""})
        outputs = {key: result.status.outputs for key, result in self.primary.results.items()}
        mandate = run.mandate if approved else None
        for existing in [*self.primary.states.values(), *self._on_other_clouds()]:
            current = existing.current
            update.resources += [
                *(TrackedResource(ref=ref, role="gone") for ref in existing.gone),
                *(
                    TrackedResource(ref=r, role="pending_deletion", mandate=mandate)
                    for r in existing.leftovers
                ),
                *(TrackedResource(ref=ref, role="retired") for ref in existing.retired),
                *(
                    TrackedResource(ref=r, role="retired", mandate="policy")
                    for r in existing.moved_from
                ),
                *(TrackedResource(ref=ref, role="trial") for ref in [existing.trial] if ref),
                *(
                    TrackedResource(ref=r, role="attempt", inherited=True)
                    for r in existing.resumable
                ),
            ]
            if current and current.ref.ownership:
                update.resources.append(TrackedResource(ref=current.ref, role="current"))
        for key, existing in self.primary.states.items():
            current = existing.current
            if current and key in outputs and self._steps[key].action == "none":
                resource = run.graph.resolve(key, outputs)
                update.entries[key] = Entry.of(resource, nodes[key].digest, current.revisit)
            if key in nodes:
                update.watched |= self.primary.watched(key)
        return update

    def _on_other_clouds(self) -> list[ObservedState]:
        """What the races have on the clouds that the plan does not show."""
        planned = self._context.planned
        return [
            existing
            for key, plans in planned.races.items()
            for cloud, plan in plans.items()
            if cloud != planned.clouds[key]
            for existing in plan.states.values()
        ]

    def intent(self, expires: int | None) -> Intent:
        graph, webhook = self.run.graph, self.run.webhook
        return Intent(
            identity=graph.identity,
            search_scope=graph.search_scope,
            expires=expires,
            webhook=webhook,
        )

    async def converge(self, leaving: Mapping[str, Departure] = {}) -> None:
        primary = self.primary
        racing = [self.run.graph.portable[key] for key in self._context.planned.races]
        parts = {key for each in racing for key in each.keys}
        groups = [
            group
            for group in movable_groups(self.nodes, self._steps, primary.states)
            if not (group.parent in parts or any(key in primary.results for key in group.children))
        ]
        moving = {key for group in groups for key in group.members} | parts
        staying = [key for key in self.nodes if key not in primary.results and key not in moving]
        jobs = [
            primary.bring_up(staying),
            *(RegionFailover(primary, group).run() for group in groups),
            *(CloudFailover(primary, each).run() for each in racing if each.key not in leaving),
            *(
                Relocation(primary, each, leaving[each.key]).run()
                for each in racing
                if each.key in leaving
            ),
        ]
        await await_all([asyncio.create_task(job) for job in jobs])
        moving &= self.nodes.keys()
        if seen := {
            key: each for member in sorted(moving) for key, each in primary.watched(member).items()
        }:
            await self.run.update_state(StateUpdate(watched=seen))
