"""One observation of a whole stack, and the plan that follows from it. It writes nothing."""

import asyncio
import contextlib
from collections import defaultdict
from functools import partial

from moorage.activities.census import Census, latest_expiry, take_census
from moorage.activities.inspection import Inspector
from moorage.activities.lending import Lending
from moorage.activities.records import Records
from moorage.activities.registry import Registry
from moorage.activities.waiting import patiently
from moorage.activities.wanted import wanted_from
from moorage.contracts.base import Json, digest
from moorage.contracts.blueprint import Node, Scope
from moorage.contracts.faults import CloudError, Fault, fault
from moorage.contracts.plan import Plan, Step
from moorage.contracts.record import Record
from moorage.contracts.references import references
from moorage.contracts.tasks import Finding, Survey, SurveyTask
from moorage.contracts.things import Handle
from moorage.decisions import budget
from moorage.decisions.planning import plan_removal, plan_step
from moorage.decisions.triage import is_working
from moorage.spec.kinds import MODELS


class Surveyor:
    def __init__(
        self, registry: Registry, records: Records, task: SurveyTask, record: Record
    ) -> None:
        self._lending = Lending(registry, records)
        self._registry, self._record, self._options = registry, record, task.options
        self._blueprint = task.blueprint
        self._nodes = {} if task.options.down else task.blueprint.nodes
        self._findings: dict[str, Finding] = {}
        self._steps: dict[str, Step] = {}
        self._outputs: dict[str, Json] = {}
        """What each resource's outputs will be once the run is over, as far as is certain."""
        self._looks: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> Survey:
        blueprint, record = self._blueprint, self._record
        plan = Plan(stack=blueprint.stack, scope=blueprint.scope, warnings=list(blueprint.warnings))
        if record.things:
            if mismatch := _mismatch(record.scope, blueprint.scope):
                return Survey(plan=plan, fault=mismatch)
            plan.scope = _merged(record.scope, blueprint.scope)
        blueprint.scope = plan.scope

        self._census = await self._take_census()
        self._inspector = self._make_inspector()
        for key, node in self._nodes.items():
            self._looks[key] = asyncio.create_task(self._look_at(node))
        await asyncio.gather(*self._looks.values())
        await self._look_at_strays()
        for key, node in self._nodes.items():
            if node.preempt and self._steps[key].action in ("create", "replace"):
                self._steps[key].victims = await self._lending.forecast(
                    blueprint, key, self._outputs, self._findings[key].generation
                )

        keys = [*self._nodes, *sorted(self._steps.keys() - self._nodes.keys())]
        plan.steps = [self._steps[key] for key in keys]
        plan.specs = digest({key: node.spec for key, node in self._nodes.items()})
        plan.warnings += [str(unread) for unread in self._census.unread]
        plan.warnings += [
            f"`{loser.name}` is a loser of an earlier run, and is to be cleared away"
            for key in keys
            for loser in self._findings[key].losers
        ]
        doomed = self._inspector.doomed
        marked = [handle for handle in self._census.handles if handle.id not in doomed]
        # A census passes over exact names where each mark costs a call.
        marked += [handle for finding in self._findings.values() for handle in finding.retired]
        expiries = [latest_expiry(marked), record.expires]
        survey = Survey(
            plan=plan,
            findings={key: self._findings[key] for key in keys},
            expires=max((expires for expires in expiries if expires), default=None),
        )
        self._count_gpus(survey)
        if self._options.down:
            needed = (unread for unread in self._census.unread if unread.kind in self._kinds())
            survey.unread = next((fault(u.fault.class_, str(u)) for u in needed), None)
        return survey

    def _kinds(self) -> set[str]:
        recorded = {thing.handle.kind for thing in self._record.things.values()}
        return recorded | {node.kind for node in self._blueprint.nodes.values()}

    async def _take_census(self) -> Census:
        blueprint, down = self._blueprint, self._options.down
        remembered = bool(self._record.things)
        thorough = down and (bool(blueprint.nodes) or not remembered)
        census = await take_census(
            self._registry,
            blueprint.scope,
            blueprint.reach | self._record.reach | self._options.reach,
            hint=None if thorough else blueprint.stack,
            kinds=self._kinds(),
            other_kinds=thorough or not remembered,
            owner=blueprint.stack,
        )
        census.handles = [h for h in census.handles if h.mark and h.mark.stack == blueprint.stack]
        return census

    def _make_inspector(self) -> Inspector:
        record, blueprint = self._record, self._blueprint
        doomed = {handle.id for handle in record.handles("doomed")}
        found = [handle for handle in self._census.handles if handle.id not in doomed]
        return Inspector(
            self._registry,
            blueprint.stack,
            blueprint.scope,
            known=[*record.handles("current", "retired"), *found],
            recorded={handle.address for handle in record.handles("current")},
            doomed=doomed,
            overridden={h.id for h in record.handles("current") if record.is_overridden(h)},
            specs={key: MODELS[n.kind].model_validate(n.spec) for key, n in self._nodes.items()},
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

    async def _look_at_strays(self) -> None:
        """What the stack owns and the file does not want: in a `down`, everything."""
        kept = {f.current.handle.address for f in self._findings.values() if f.current}
        strays: dict[str, list[Handle]] = defaultdict(list)
        for handle in self._inspector.known:
            node = self._nodes.get(handle.key)
            if handle.address not in kept and (node is None or node.kind != handle.kind):
                # A key that has changed kind stands for two things until the old one is gone.
                strays[f"{handle.key}.old" if node else handle.key].append(handle)
        await asyncio.gather(*(self._look_at_stray(key, strays) for key in strays))

    async def _look_at_stray(self, key: str, strays: dict[str, list[Handle]]) -> None:
        handles, down = strays[key], self._options.down
        looks = await self._inspector.look(handles)
        finding = Finding(losers=looks.absent, fault=next((f for _, f in looks.unread), None))
        for seen in looks.seen:
            mark = seen.handle.mark
            if mark is None or mark.stack != self._blueprint.stack:
                finding.gone += [h for h in handles if h.address == seen.handle.address]
            elif down or seen.partly_running or is_working(seen, self._inspector.recorded):
                finding.retired.append(seen.handle)
            else:
                finding.losers.append(seen.handle)
        await self._inspector.note_lodgers(finding, finding.retired)

        node, entry = self._blueprint.nodes.get(key), self._record.entries.get(key)
        hosts = MODELS[handles[0].kind].parent_kinds
        guessed = [other for other, theirs in strays.items() if theirs[0].kind in hosts]
        finding.needs = node.needs if node else entry.needs if entry else guessed
        reason = "" if down else "it is no longer in the stack file"
        self._findings[key] = finding
        self._steps[key] = plan_removal(key, handles[0].kind, node, finding, reason)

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
