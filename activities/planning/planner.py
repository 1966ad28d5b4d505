"""One observation of a whole stack, and the plan that follows from it. It writes nothing."""

import asyncio
import contextlib
import time
from functools import partial

from moorage.activities.destroy.evidence import DeleteCheck
from moorage.activities.planning.inspector import Inspector
from moorage.activities.planning.unwanted import Unwanted, goes_with_cluster
from moorage.activities.preemption import QuotaBroker
from moorage.activities.providers.desired import desired_from
from moorage.activities.providers.discovery import Discovery, discover
from moorage.activities.providers.registry import Registry, kinds_of
from moorage.activities.state.store import StateStore
from moorage.activities.support.polling import with_retries
from moorage.decisions import budget
from moorage.decisions.expiry import disagreement, expiry
from moorage.decisions.plan import plan_step
from moorage.model.base import Json, digest
from moorage.model.errors import RETRYABLE, CloudError, ErrorInfo, error_info
from moorage.model.graph import ResourceNode, SearchScope, CloudIdentity
from moorage.model.messages import ObservedState, DeleteTask, PlanResult, PlanTask
from moorage.model.plan import Plan, Step
from moorage.model.references import references
from moorage.model.resource import ResourceRef
from moorage.model.state import Record, TrackedResource
from moorage.stackfile.kinds import MODELS

_SAFEGUARDS = ("protect", "yields")


class Planner:
    def __init__(
        self, registry: Registry, store: StateStore, task: PlanTask, record: Record
    ) -> None:
        self._lending, self._store = QuotaBroker(registry, store), store
        self._registry, self._record, self._options = registry, record, task.options
        self._graph = task.graph
        self._nodes = {} if task.options.down else task.graph.nodes
        self._observed_states: dict[str, ObservedState] = {}
        self._steps: dict[str, Step] = {}
        self._outputs: dict[str, Json] = {}
        """What each resource's outputs will be once the run is over, as far as is certain."""
        self._looks: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> PlanResult:
        graph, options, record = self._graph, self._options, self._record
        planned = PlanResult(plan=Plan(stack=graph.stack, identity=graph.identity))
        plan = planned.plan
        if options.timer == "ttl" and _is_of_a_namesake(record, options.search_scope):
            planned.off_record, self._record = True, Record(stack=graph.stack)
        elif record.resources or (
            options.down and not graph.nodes and record.search_scope != SearchScope()
        ):
            if mismatch := _mismatch(record.identity, graph.identity):
                return planned.model_copy(update={"error": mismatch})
            plan.scope = graph.identity = _merged(record.identity, graph.identity)

        self._discovery = await self._take_census()
        self._inspector = await self._make_inspector()
        for key, node in self._nodes.items():
            self._looks[key] = asyncio.create_task(self._look_at(node))
        await asyncio.gather(*self._looks.values())
        unwanted = await self._look_at_unwanted()
        if options.timer == "ttl":
            observed = [ref for each in unwanted.observed_states.values() for ref in each.retired]
            await self._judge_expiry(planned, observed)
        unwanted.leave_to_their_clusters()
        self._observed_states |= unwanted.observed_states
        self._steps |= unwanted.steps
        await self._name_victims()

        keys = [*self._nodes, *sorted(self._steps.keys() - self._nodes.keys())]
        planned.observed_states = self._observed_states = {
            key: self._observed_states[key] for key in keys
        }
        plan.steps = [self._steps[key] for key in keys]
        plan.specs = digest({key: node.spec for key, node in self._nodes.items()})
        going = {ref.address for step in plan.steps if not step.error for ref in step.removes}
        warnings = [*graph.warnings, *unwanted.warnings, *self._warnings(going)]
        plan.warnings = list(dict.fromkeys(warnings))
        self._count_gpus(planned)
        planned.unread = self._unread(going) if options.down else None
        return planned

    def _kinds(self) -> set[str]:
        recorded = {tracked.ref.kind for tracked in self._record.resources.values()}
        return recorded | {node.kind for node in self._graph.nodes.values()}

    async def _take_census(self) -> Discovery:
        """A `down` looks for every kind and name, as another install may have added some."""
        graph, down = self._graph, self._options.down
        search_scope = graph.search_scope | self._record.search_scope | self._options.search_scope
        discovery = await discover(
            self._registry,
            graph.identity,
            search_scope,
            hint=None if down else graph.stack,
            kinds=self._kinds()
            | {*(kinds_of("kubernetes") if down and search_scope.clusters else [])},
            other_kinds=down or not self._record.resources,
            owner=graph.stack,
            in_every_cluster=down,
        )
        discovery.refs = [
            h for h in discovery.refs if h.ownership and h.ownership.stack == graph.stack
        ]
        return discovery

    async def _make_inspector(self) -> Inspector:
        record, graph = self._record, self._graph
        leftovers = [
            tracked for tracked in record.resources.values() if tracked.role == "pending_deletion"
        ]
        staying = await asyncio.gather(*map(self._will_be_kept, leftovers))
        pending_deletion = {
            t.ref.id for t, stays in zip(leftovers, staying, strict=True) if not stays
        }
        unfinished = record.refs("abandoned", "kept", "pending_deletion")
        known = [*record.refs("current", "retired"), *unfinished, *self._discovery.refs]
        return Inspector(
            self._registry,
            graph.stack,
            graph.identity,
            known=[ref for ref in known if ref.id not in pending_deletion],
            recorded={ref.address for ref in record.refs("current")},
            pending_deletion=pending_deletion,
            overridden={h.id for h in record.refs("current") if record.is_overridden(h)},
            specs={key: MODELS[n.kind].model_validate(n.spec) for key, n in self._nodes.items()},
            unfinished={h.address for h in [*unfinished, *record.refs("attempt", "provisional")]},
        )

    async def _will_be_kept(self, leftover: TrackedResource) -> bool:
        """A loser that has filled may stay, and then the plan must count it in."""
        identity, ref = self._graph.identity, leftover.ref
        task = DeleteTask(stack=self._record.stack, identity=identity, ref=ref, leftover=True)
        check = DeleteCheck(self._registry, self._store, task, self._record)
        try:
            return await with_retries(check.would_refuse)
        except CloudError:
            return False

    async def _name_victims(self) -> None:
        for key, node in self._nodes.items():
            if node.preempt and self._steps[key].action in ("create", "replace"):
                self._steps[key].victims = await self._lending.known_outputs(
                    self._graph, key, self._outputs, self._observed_states[key].generation
                )

    async def _look_at(self, node: ResourceNode) -> None:
        await asyncio.gather(*(self._looks[need] for need in node.needs))
        pending_input = self._pending_input(node)
        resource = None if pending_input else self._graph.resource(node.key, self._outputs)
        replace = node.key in self._options.replace
        observed_state = await self._inspector.inspect(node, resource, replace=replace)
        if not (observed_state.current or observed_state.error):
            observed_state.error = self._could_be_hidden(node)
        entry = self._record.entries.get(node.key)
        step = plan_step(
            node, observed_state, entry=entry, replace=replace, pending_input=pending_input
        )
        if self._options.timer and any(c.field in _SAFEGUARDS for c in step.changes):
            step.needs_consent = True  # A timer's stack file may be older than the labels.
        self._observed_states[node.key], self._steps[node.key] = observed_state, step
        if observed_state.current and self._record.is_overridden(observed_state.current.ref):
            lent = self._record.overrides[node.key]
            step.note = f"shrunk to {lent.nodes} of {lent.had} nodes for `{lent.by}`"
        if (
            observed_state.current
            and step.action == "none"
            and entry
            and entry.digest != node.digest
        ):
            await self._plan_tidying(observed_state.current.ref, step, node.timeout)

        if observed_state.current and step.action != "replace" and not pending_input:
            self._outputs[node.key] = observed_state.current.outputs
        elif resource and not observed_state.error:
            try:
                kind = self._registry.kind(node.kind)
                desired = desired_from(resource, self._registry.secrets)
                self._outputs[node.key] = kind.known_outputs(desired, observed_state.generation)
            except CloudError as error:
                step.error = error.info

    async def _plan_tidying(self, ref: ResourceRef, step: Step, timeout: float) -> None:
        """It fits a file that no run has seen it fit, so an update may have outlived its run."""
        look = partial(self._registry.kind(ref.kind).orphans, ref)
        with contextlib.suppress(CloudError):  # Litter is not worth failing for.
            if orphans := await with_retries(look, timeout):
                step.action, step.reason = "update", f"an earlier run left {', '.join(orphans)}"

    def _pending_input(self, node: ResourceNode) -> str | None:
        if node.parent and not (
            self._observed_states[node.parent].current
            and self._steps[node.parent].action != "replace"
        ):
            return node.parent
        for _, key, output in references(node.spec):
            if key in self._nodes and output not in self._outputs.get(key, {}):
                settled = (
                    self._observed_states[key].current and self._steps[key].action != "replace"
                )
                if not (settled and key in self._outputs):
                    return key
        return node.parent if node.parent and node.parent not in self._outputs else None

    def _could_be_hidden(self, node: ResourceNode) -> ErrorInfo | None:
        """A failed listing is not absence, unless another of its places may still deliver."""
        kind, spec = self._registry.kind(node.kind), self._inspector.specs[node.key]
        scope = kind.search_scope(spec, self._graph.identity)
        places = scope.projects | scope.regions
        unread = {u.place: u.error for u in self._discovery.unread if u.kind == node.kind}
        return unread[min(places)] if places and places <= unread.keys() else None

    async def _look_at_unwanted(self) -> Unwanted:
        kept = {f.current.ref.address for f in self._observed_states.values() if f.current}
        down, expiring = self._options.down, self._options.timer == "ttl"
        unwanted = Unwanted(self._inspector, self._graph, self._record, down, expiring)
        await unwanted.look(self._nodes, kept)
        return unwanted

    def _warnings(self, going: set[str]) -> list[str]:
        warnings = [
            goes_with_cluster(f"what is in `{each.cluster.name}`", each.error)
            if each.cluster and each.cluster.address in going
            else str(each)
            for each in self._discovery.unread
        ]
        return warnings + [
            f"`{leftover.name}` is a loser of an earlier run, and is to be cleared away"
            for observed_state in self._observed_states.values()
            for leftover in observed_state.leftovers
        ]

    def _unread(self, going: set[str]) -> ErrorInfo | None:
        """A failed listing that could hide something, such as a kind that another install added."""
        for each in self._discovery.unread:
            outage = each.error.class_ in (*RETRYABLE, "timeout")
            needed = outage or each.kind in self._kinds() or not self._kinds()
            if needed and not (each.cluster and each.cluster.address in going):
                return error_info(each.error.class_, str(each))
        return None

    async def _judge_expiry(self, planned: PlanResult, labelled: list[ResourceRef]) -> None:
        """The labels decide. The record can only put the time off, as they may lag behind it."""
        if not labelled:  # Only parts are left, such as an endpoint's model.
            labelled = [
                h for h in self._discovery.refs if h.id not in self._inspector.pending_deletion
            ]
        expires = expiry(labelled)
        if expires or not labelled:
            planned.expires = max(expires or 0, self._record.expires or 0) or None
        if (planned.expires or 0) <= time.time():
            planned.error = disagreement(labelled, time.time())
        planned.postponed = await self._store.expects_a_run(self._graph.stack)

    def _count_gpus(self, planned: PlanResult) -> None:
        plan, limit = planned.plan, self._graph.gpu_limit
        demands = {
            key: budget.demand(self._nodes.get(key), observed_state, self._steps[key])
            for key, observed_state in planned.observed_states.items()
        }
        ceiling = float("inf") if limit is None else limit
        plan.gpus_wanted = sum(demand.desired for demand in demands.values())
        plan.gpus_racing = int(min(sum(demand.racing for demand in demands.values()), ceiling))
        plan.gpus_peak = int(min(sum(demand.peak for demand in demands.values()), ceiling))
        if limit is None or self._options.down:
            return
        shares = budget.share(limit, demands)
        planned.allowances = shares or {}
        if shares is None:
            least = sum(demand.least for demand in demands.values())
            message = f"this needs {least} GPUs at once, old and new, but limits.gpus is {limit}"
            for step in plan.steps:
                observed_state = planned.observed_states[step.key]
                held = [
                    *observed_state.retired,
                    *([observed_state.current.ref] if observed_state.current else []),
                ]
                if demands[step.key].least > sum(ref.gpus for ref in held):
                    step.error = error_info("invalid", message, "Raise the limit for this run.")


def _is_of_a_namesake(record: Record, reaped: SearchScope) -> bool:
    """Whether the record is of a stack that has only its name in common with the one reaped."""
    return (
        bool(record.resources)
        and reaped != SearchScope()
        and not record.search_scope.overlaps(reaped)
    )


def _mismatch(recorded: CloudIdentity, given: CloudIdentity) -> ErrorInfo | None:
    if recorded.simulated != given.simulated:
        world = "simulated" if recorded.simulated else "real"
        return error_info(
            "invalid", f"this stack lives in a {world} cloud, and the worker does not"
        )
    for name in ("project", "account"):
        was, now = getattr(recorded, name), getattr(given, name)
        if was and now and was != now:
            advice = f"Switch back to {was}, or give the stack another name with --name."
            return error_info("invalid", f"this stack lives in {name} {was}, not in {now}", advice)
    return None


def _merged(recorded: CloudIdentity, given: CloudIdentity) -> CloudIdentity:
    return recorded.model_copy(update=given.model_dump(exclude_none=True))
