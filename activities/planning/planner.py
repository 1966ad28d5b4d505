"""One observation of a whole stack, and the plan that follows from it. It writes nothing."""

import asyncio
import contextlib
import time
from functools import partial

from moorage.activities.destroy.evidence import DeleteCheck
from moorage.activities.planning.inspector import Inspector
from moorage.activities.planning.unwanted import Unwanted, goes_with_cluster
from moorage.activities.preemption import Lending
from moorage.activities.providers.desired import wanted_from
from moorage.activities.providers.discovery import Census, take_census
from moorage.activities.providers.registry import Registry, kinds_of
from moorage.activities.state.store import Records
from moorage.activities.support.polling import patiently
from moorage.decisions import budget
from moorage.decisions.expiry import disagreement, expiry
from moorage.decisions.plan import plan_step
from moorage.model.base import Json, digest
from moorage.model.errors import PASSING, CloudError, Fault, fault
from moorage.model.graph import Node, Reach, Scope
from moorage.model.messages import Finding, RemoveTask, Survey, SurveyTask
from moorage.model.plan import Plan, Step
from moorage.model.references import references
from moorage.model.resource import Handle
from moorage.model.state import Record, Thing
from moorage.stackfile.kinds import MODELS

_SAFEGUARDS = ("protect", "yields")


class Surveyor:
    def __init__(
        self, registry: Registry, records: Records, task: SurveyTask, record: Record
    ) -> None:
        self._lending, self._records = Lending(registry, records), records
        self._registry, self._record, self._options = registry, record, task.options
        self._blueprint = task.blueprint
        self._nodes = {} if task.options.down else task.blueprint.nodes
        self._findings: dict[str, Finding] = {}
        self._steps: dict[str, Step] = {}
        self._outputs: dict[str, Json] = {}
        """What each resource's outputs will be once the run is over, as far as is certain."""
        self._looks: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> Survey:
        blueprint, options, record = self._blueprint, self._options, self._record
        survey = Survey(plan=Plan(stack=blueprint.stack, scope=blueprint.scope))
        plan = survey.plan
        if options.errand == "ttl" and _is_of_a_namesake(record, options.reach):
            survey.off_record, self._record = True, Record(stack=blueprint.stack)
        elif record.things or (options.down and not blueprint.nodes and record.reach != Reach()):
            if mismatch := _mismatch(record.scope, blueprint.scope):
                return survey.model_copy(update={"fault": mismatch})
            plan.scope = blueprint.scope = _merged(record.scope, blueprint.scope)

        self._census = await self._take_census()
        self._inspector = await self._make_inspector()
        for key, node in self._nodes.items():
            self._looks[key] = asyncio.create_task(self._look_at(node))
        await asyncio.gather(*self._looks.values())
        unwanted = await self._look_at_unwanted()
        if options.errand == "ttl":
            seen = [handle for each in unwanted.findings.values() for handle in each.retired]
            await self._judge_expiry(survey, seen)
        unwanted.leave_to_their_clusters()
        self._findings |= unwanted.findings
        self._steps |= unwanted.steps
        await self._name_victims()

        keys = [*self._nodes, *sorted(self._steps.keys() - self._nodes.keys())]
        survey.findings = self._findings = {key: self._findings[key] for key in keys}
        plan.steps = [self._steps[key] for key in keys]
        plan.specs = digest({key: node.spec for key, node in self._nodes.items()})
        going = {handle.address for step in plan.steps if not step.error for handle in step.removes}
        warnings = [*blueprint.warnings, *unwanted.warnings, *self._warnings(going)]
        plan.warnings = list(dict.fromkeys(warnings))
        self._count_gpus(survey)
        survey.unread = self._unread(going) if options.down else None
        return survey

    def _kinds(self) -> set[str]:
        recorded = {thing.handle.kind for thing in self._record.things.values()}
        return recorded | {node.kind for node in self._blueprint.nodes.values()}

    async def _take_census(self) -> Census:
        """A `down` looks for every kind and name, as another install may have added some."""
        blueprint, down = self._blueprint, self._options.down
        reach = blueprint.reach | self._record.reach | self._options.reach
        census = await take_census(
            self._registry,
            blueprint.scope,
            reach,
            hint=None if down else blueprint.stack,
            kinds=self._kinds() | {*(kinds_of("kubernetes") if down and reach.clusters else [])},
            other_kinds=down or not self._record.things,
            owner=blueprint.stack,
            in_every_cluster=down,
        )
        census.handles = [h for h in census.handles if h.mark and h.mark.stack == blueprint.stack]
        return census

    async def _make_inspector(self) -> Inspector:
        record, blueprint = self._record, self._blueprint
        losers = [thing for thing in record.things.values() if thing.role == "doomed"]
        staying = await asyncio.gather(*map(self._will_be_kept, losers))
        doomed = {t.handle.id for t, stays in zip(losers, staying, strict=True) if not stays}
        unfinished = record.handles("abandoned", "kept", "doomed")
        known = [*record.handles("current", "retired"), *unfinished, *self._census.handles]
        return Inspector(
            self._registry,
            blueprint.stack,
            blueprint.scope,
            known=[handle for handle in known if handle.id not in doomed],
            recorded={handle.address for handle in record.handles("current")},
            doomed=doomed,
            overridden={h.id for h in record.handles("current") if record.is_overridden(h)},
            specs={key: MODELS[n.kind].model_validate(n.spec) for key, n in self._nodes.items()},
            unfinished={
                h.address for h in [*unfinished, *record.handles("attempt", "provisional")]
            },
        )

    async def _will_be_kept(self, loser: Thing) -> bool:
        """A loser that has filled may stay, and then the plan must count it in."""
        scope, handle = self._blueprint.scope, loser.handle
        task = RemoveTask(stack=self._record.stack, scope=scope, handle=handle, loser=True)
        check = DeleteCheck(self._registry, self._records, task, self._record)
        try:
            return await patiently(check.would_refuse)
        except CloudError:
            return False

    async def _name_victims(self) -> None:
        for key, node in self._nodes.items():
            if node.preempt and self._steps[key].action in ("create", "replace"):
                self._steps[key].victims = await self._lending.forecast(
                    self._blueprint, key, self._outputs, self._findings[key].generation
                )

    async def _look_at(self, node: Node) -> None:
        await asyncio.gather(*(self._looks[need] for need in node.needs))
        unsettled = self._unsettled_input(node)
        want = None if unsettled else self._blueprint.want(node.key, self._outputs)
        replace = node.key in self._options.replace
        finding = await self._inspector.inspect(node, want, replace=replace)
        if not (finding.current or finding.fault):
            finding.fault = self._could_be_hidden(node)
        entry = self._record.entries.get(node.key)
        step = plan_step(node, finding, entry=entry, replace=replace, unsettled=unsettled)
        if self._options.errand and any(c.field in _SAFEGUARDS for c in step.changes):
            step.needs_consent = True  # A timer's stack file may be older than the labels.
        self._findings[node.key], self._steps[node.key] = finding, step
        if finding.current and self._record.is_overridden(finding.current.handle):
            lent = self._record.overrides[node.key]
            step.note = f"shrunk to {lent.nodes} of {lent.had} nodes for `{lent.by}`"
        if finding.current and step.action == "none" and entry and entry.digest != node.digest:
            await self._plan_tidying(finding.current.handle, step, node.timeout)

        if finding.current and step.action != "replace" and not unsettled:
            self._outputs[node.key] = finding.current.outputs
        elif want and not finding.fault:
            try:
                kind = self._registry.kind(node.kind)
                wanted = wanted_from(want, self._registry.secrets)
                self._outputs[node.key] = kind.forecast(wanted, finding.generation)
            except CloudError as error:
                step.error = error.fault

    async def _plan_tidying(self, handle: Handle, step: Step, timeout: float) -> None:
        """It fits a file that no run has seen it fit, so an update may have outlived its run."""
        look = partial(self._registry.kind(handle.kind).litter, handle)
        with contextlib.suppress(CloudError):  # Litter is not worth failing for.
            if litter := await patiently(look, timeout):
                step.action, step.reason = "update", f"an earlier run left {', '.join(litter)}"

    def _unsettled_input(self, node: Node) -> str | None:
        if node.parent and not (
            self._findings[node.parent].current and self._steps[node.parent].action != "replace"
        ):
            return node.parent
        for _, key, output in references(node.spec):
            if key in self._nodes and output not in self._outputs.get(key, {}):
                settled = self._findings[key].current and self._steps[key].action != "replace"
                if not (settled and key in self._outputs):
                    return key
        return node.parent if node.parent and node.parent not in self._outputs else None

    def _could_be_hidden(self, node: Node) -> Fault | None:
        """A failed listing is not absence, unless another of its places may still deliver."""
        kind, spec = self._registry.kind(node.kind), self._inspector.specs[node.key]
        territory = kind.territory(spec, self._blueprint.scope)
        places = territory.projects | territory.regions
        unread = {u.place: u.fault for u in self._census.unread if u.kind == node.kind}
        return unread[min(places)] if places and places <= unread.keys() else None

    async def _look_at_unwanted(self) -> Unwanted:
        kept = {f.current.handle.address for f in self._findings.values() if f.current}
        down, expiring = self._options.down, self._options.errand == "ttl"
        unwanted = Unwanted(self._inspector, self._blueprint, self._record, down, expiring)
        await unwanted.look(self._nodes, kept)
        return unwanted

    def _warnings(self, going: set[str]) -> list[str]:
        warnings = [
            goes_with_cluster(f"what is in `{each.cluster.name}`", each.fault)
            if each.cluster and each.cluster.address in going
            else str(each)
            for each in self._census.unread
        ]
        return warnings + [
            f"`{loser.name}` is a loser of an earlier run, and is to be cleared away"
            for finding in self._findings.values()
            for loser in finding.losers
        ]

    def _unread(self, going: set[str]) -> Fault | None:
        """A failed listing that could hide something, such as a kind that another install added."""
        for each in self._census.unread:
            outage = each.fault.class_ in (*PASSING, "timeout")
            needed = outage or each.kind in self._kinds() or not self._kinds()
            if needed and not (each.cluster and each.cluster.address in going):
                return fault(each.fault.class_, str(each))
        return None

    async def _judge_expiry(self, survey: Survey, labelled: list[Handle]) -> None:
        """The labels decide. The record can only put the time off, as they may lag behind it."""
        if not labelled:  # Only parts are left, such as an endpoint's model.
            labelled = [h for h in self._census.handles if h.id not in self._inspector.doomed]
        expires = expiry(labelled)
        if expires or not labelled:
            survey.expires = max(expires or 0, self._record.expires or 0) or None
        if (survey.expires or 0) <= time.time():
            survey.fault = disagreement(labelled, time.time())
        survey.postponed = await self._records.expects_a_run(self._blueprint.stack)

    def _count_gpus(self, survey: Survey) -> None:
        plan, limit = survey.plan, self._blueprint.gpu_limit
        demands = {
            key: budget.demand(self._nodes.get(key), finding, self._steps[key])
            for key, finding in survey.findings.items()
        }
        ceiling = float("inf") if limit is None else limit
        plan.gpus_wanted = sum(demand.wanted for demand in demands.values())
        plan.gpus_racing = int(min(sum(demand.racing for demand in demands.values()), ceiling))
        plan.gpus_peak = int(min(sum(demand.peak for demand in demands.values()), ceiling))
        if limit is None or self._options.down:
            return
        shares = budget.share(limit, demands)
        survey.allowances = shares or {}
        if shares is None:
            least = sum(demand.least for demand in demands.values())
            message = f"this needs {least} GPUs at once, old and new, but limits.gpus is {limit}"
            for step in plan.steps:
                finding = survey.findings[step.key]
                held = [*finding.retired, *([finding.current.handle] if finding.current else [])]
                if demands[step.key].least > sum(handle.gpus for handle in held):
                    step.error = fault("invalid", message, "Raise the limit for this run.")


def _is_of_a_namesake(record: Record, reaped: Reach) -> bool:
    """Whether the record is of a stack that has only its name in common with the one reaped."""
    return bool(record.things) and reaped != Reach() and not record.reach.overlaps(reaped)


def _mismatch(recorded: Scope, given: Scope) -> Fault | None:
    if recorded.simulated != given.simulated:
        world = "simulated" if recorded.simulated else "real"
        return fault("invalid", f"this stack lives in a {world} cloud, and the worker does not")
    for name in ("project", "account"):
        was, now = getattr(recorded, name), getattr(given, name)
        if was and now and was != now:
            advice = f"Switch back to {was}, or give the stack another name with --name."
            return fault("invalid", f"this stack lives in {name} {was}, not in {now}", advice)
    return None


def _merged(recorded: Scope, given: Scope) -> Scope:
    return recorded.model_copy(update=given.model_dump(exclude_none=True))
