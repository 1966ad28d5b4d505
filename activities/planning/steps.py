"""The step for each resource that the stack file wants, each after those that it needs."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

from moorage.activities.planning.checks import Checker
from moorage.activities.planning.followers import clusters_followed
from moorage.activities.planning.inspector import Inspector
from moorage.activities.planning.quota import QuotaBroker
from moorage.activities.planning.release import plan_release
from moorage.activities.planning.search import Search
from moorage.activities.providers.desired import desired_from
from moorage.activities.support.polling import with_retries
from moorage.decisions.plan import plan_step
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.graph import Portable, ResolvedResource, ResourceNode, StackGraph, Timer
from moorage.model.messages import CloudPlan, ObservedState
from moorage.model.plan import Step
from moorage.model.references import references
from moorage.model.resource import Observation, ResourceRef
from moorage.stackfile.kinds import MODELS

_SAFEGUARDS = ("protect", "yields", "keep")


@dataclass
class StepPlanner:
    search: Search
    inspector: Inspector
    graph: StackGraph
    timer: Timer | None
    states: dict[str, ObservedState] = field(default_factory=dict)
    steps: dict[str, Step] = field(default_factory=dict)
    outputs: dict[str, Json] = field(default_factory=dict)
    """What each resource's outputs will be once the run is over, as far as is certain."""
    _planning: dict[str, asyncio.Task[None]] = field(default_factory=dict)

    @property
    def nodes(self) -> dict[str, ResourceNode]:
        return {} if self.search.options.down else self.graph.nodes

    def on(self, portable: Portable, cloud: str) -> "StepPlanner":
        """A copy in which to plan a portable resource's layout on another cloud."""
        layout = portable.layouts[cloud]
        return dataclasses.replace(
            self,
            graph=self.graph.on(portable.key, cloud),
            states=dict(self.states),
            steps=dict(self.steps),
            outputs={key: each for key, each in self.outputs.items() if key not in layout},
            _planning=dict(self._planning),
        )

    async def plan(self, keys: Collection[str]) -> None:
        specs = {key: MODELS[n.kind].model_validate(n.spec) for key, n in self.nodes.items()}
        self.inspector = dataclasses.replace(self.inspector, specs=specs)
        for key in keys:
            self._planning[key] = asyncio.create_task(self._plan_resource(self.nodes[key]))
        await asyncio.gather(*self._planning.values())

    def plan_of(self, keys: Collection[str]) -> CloudPlan:
        steps = {key: self.steps[key] for key in keys}
        return CloudPlan(steps=steps, states={key: self.states[key] for key in keys})

    def staying(self) -> dict[str, Observation]:
        """What exists, and is neither replaced nor waiting for an input."""
        return {
            key: current
            for key, node in self.nodes.items()
            if (current := self.states[key].current)
            if self._stands(key) and not self._pending_input(node)
        }

    async def check(self, among: Collection[str]) -> list[str]:
        """Refuse the creates that are certain to fail, and return warnings about the others."""
        keys = [
            key
            for key in among
            if self.steps[key].action in ("create", "replace")
            if not (self.steps[key].error or self.states[key].resumable)
            if not self.states[key].action.move
        ]
        if self.timer or not keys:
            return []
        findings = (await Checker(self.search.registry, self.graph, keys).run()).findings
        # A refused run would not delete leftovers, which may be costing money.
        tidies = any(existing.leftovers for existing in self.states.values())
        for finding in findings:
            finding.blocks &= not (tidies and finding.error.is_capacity_error)
            for key in finding.keys if finding.blocks else []:
                self.steps[key].error = self.steps[key].error or finding.error
        return [str(finding) for finding in findings if not finding.blocks]

    async def name_victims(self, quota: QuotaBroker) -> None:
        for key, node in self.nodes.items():
            if node.preempt and self.steps[key].action in ("create", "replace"):
                self.steps[key].victims = await quota.name_victims(
                    self.graph, key, self.outputs, self.states[key].generation
                )

    async def _plan_resource(self, node: ResourceNode) -> None:
        # Whether a pool is wanted can depend on Jobs that come after it, and use no output of it.
        needs = [need for need in node.needs if not self.nodes[need].released_by]
        await asyncio.gather(*(self._planning[key] for key in [*needs, *node.released_by]))
        pending_input = self._pending_input(node)
        resource = None if pending_input else self.graph.resolve(node.key, self.outputs)
        replace = node.key in self.search.options.replace
        existing = await self.inspector.inspect(
            node,
            resource,
            replace=replace,
            new_parent=node.parent if pending_input == node.parent else None,
            clusters=await clusters_followed(self.inspector, self.nodes, node),
        )
        if not (existing.current or existing.error):
            existing.error = self.search.could_hide(node, self.inspector.specs[node.key])
        entry = self.search.record.entries.get(node.key)
        # `keep` leaves alone what awaits approval to be deleted, and is not held up by it.
        planned = existing.model_copy(update={"retired": []}) if self.timer == "keep" else existing
        step = plan_step(node, planned, entry=entry, replace=replace, pending_input=pending_input)
        if self.timer and any(c.field in _SAFEGUARDS for c in step.changes):
            step.needs_consent = True  # A timer's stack file may be older than the labels.
        self.states[node.key] = existing
        if node.released_by:
            existing, step = await plan_release(
                self.search.registry, node, self.states, step, by_a_timer=self.timer is not None
            )
        self.states[node.key], self.steps[node.key] = existing, step
        if existing.current and self.search.record.is_overridden(existing.current.ref):
            override = self.search.record.overrides[node.key]
            step.note = f"shrunk to {override.nodes} of {override.had} nodes for `{override.by}`"
        is_on_record = entry is not None and entry.digest == node.digest
        if existing.current and resource and step.action == "none" and not is_on_record:
            await self._plan_orphans(existing.current.ref, resource, step)

        if existing.current and self._stands(node.key) and not pending_input:
            self.outputs[node.key] = existing.current.outputs
        elif resource and not (existing.error or node.other_kinds):
            try:
                kind = self.search.registry.adapter(node.kind)
                desired = desired_from(resource, self.search.registry.secrets)
                self.outputs[node.key] = kind.known_outputs(desired, existing.generation)
            except CloudError as error:
                step.error = error.info

    async def _plan_orphans(self, ref: ResourceRef, resource: ResolvedResource, step: Step) -> None:
        """No run of this install has seen it fit the file, so an update may have been cut short."""
        registry = self.search.registry
        # With no record, a newer part may belong to another install's update that is under way.
        is_unknown = step.key not in self.search.record.entries
        look = partial(registry.adapter(ref.kind).orphans, ref, superseded_only=is_unknown)
        with contextlib.suppress(CloudError):  # Orphans are not worth failing a plan for.
            desired = desired_from(resource, registry.secrets, ref.kind)
            if orphans := await with_retries(partial(look, desired)):
                step.action, step.reason = "update", f"an earlier run left {', '.join(orphans)}"

    def _stands(self, key: str) -> bool:
        """Whether others can be planned against it. After a move, they are observed again."""
        existing = self.states[key]
        is_replaced = self.steps[key].action == "replace" and not existing.action.move
        return existing.current is not None and not is_replaced

    def _pending_input(self, node: ResourceNode) -> str | None:
        if node.parent and not self._stands(node.parent):
            return node.parent
        for _, key, output in references(node.spec):
            is_unknown = key in self.nodes and output not in self.outputs.get(key, {})
            if is_unknown and not (self._stands(key) and key in self.outputs):
                return key
        return node.parent if node.parent and node.parent not in self.outputs else None
