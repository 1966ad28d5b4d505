"""Bringing a stack's resources to ready, each as soon as what it needs is."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError

from moorage.decisions.statuses import settle_row, skipped_row, waiting_row
from moorage.model.children import ResourceResult, ResourceTask
from moorage.model.errors import fault
from moorage.model.graph import Node, Want
from moorage.model.messages import Finding, Survey
from moorage.model.plan import Step
from moorage.model.report import Attempt, Row
from moorage.model.resource import Handle
from moorage.model.state import Entry, Post, Record
from moorage.workflows._run import Run, together
from moorage.workflows._temporal import now, post

_ATTEMPTS_CARRIED = 3
"""From one turn's row to the next. Each is stored several times a round in the run's history."""


@dataclass
class Site:
    """One layout of resources. A move of region lays part of the stack out again elsewhere."""

    results: dict[str, ResourceResult] = field(default_factory=dict)
    findings: dict[str, Finding] = field(default_factory=dict)
    provisional: bool = False
    regions: dict[str, list[str]] = field(default_factory=dict)
    """Where a resource must go, by key."""


class Rollout:
    def __init__(self, run: Run, survey: Survey, record: Record, expires: int | None) -> None:
        self.run, self.nodes = run, run.blueprint.nodes
        self.steps = {step.key: step for step in survey.plan.steps}
        self.home = Site(findings=dict(survey.findings))
        self.impatient: set[str] = set()
        """Those whose `wait` is spent by a move of region, not by themselves."""
        self.may_preempt: set[str] = set()
        """Those of them for whom every region has been tried."""
        self.attempts: dict[str, list[Attempt]] = {}
        """Over all of a resource's turns."""
        self._allowances, self._expires = survey.allowances, expires
        self._doomed = {key: _losers(record, key, survey.findings[key]) for key in self.nodes}
        self._planned = survey.findings
        self._touched: set[str] = set()

    def settle_at_once(self, leave: Collection[str]) -> None:
        """Fill in the rows, and settle without a child each resource that needs nothing."""
        for key, node in self.nodes.items():
            finding, results = self.home.findings[key], self.home.results
            open_needs = [need for need in node.needs if not self._is_ready(need, self.home)]
            row = waiting_row(node, open_needs, now())
            if finding.current and (
                key in leave or (self.steps[key].action == "none" and not open_needs)
            ):
                row = settle_row(row, finding.current, None, now())
                results[key] = ResourceResult(row=row, seen=finding.current)
            elif key in leave:
                row = skipped_row(node.kind, "left for `moorage up`", now())
                results[key] = ResourceResult(row=row)
            row.warnings += finding.warnings
            self.run.report.resources[key] = row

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
            result = ResourceResult(row=skipped_row(node.kind, f"`{blocker}` is not ready", now()))
        else:
            outputs = {need: site.results[need].row.outputs for need in node.needs}
            result = await self._converge(self.run.blueprint.want(key, outputs), site)
        self.run.report.resources[key] = result.row
        if result.row.state == "cancelled" and workflow.cancellation_reason() is not None:
            raise asyncio.CancelledError
        if result.row.error:  # Told first, or the news of a move of region could overtake it.
            await self.run.show(key, result.row)
            site.results[key] = result
        else:
            site.results[key] = result
            await self.run.show(key, result.row)

    async def _await_needs(self, node: Node, site: Site) -> None:
        def open_needs() -> list[str]:
            return [need for need in node.needs if need not in site.results]

        while waiting := open_needs():
            # Only the first few are named, so only their ends are worth a word.
            await workflow.wait_condition(lambda: open_needs()[:3] != waiting[:3])
            if still := open_needs():
                await self.run.show(
                    node.key, waiting_row(node, still, self.run.report.started or 0)
                )

    async def _converge(self, want: Want, site: Site) -> ResourceResult:
        key, node = want.node.key, want.node
        finding, step = site.findings.get(key, Finding()), self.steps[key]
        stale = finding.inputs != want.digest or node.parent in self._touched
        row = Row(kind=node.kind, warnings=list(finding.warnings))
        if finding.current and step.action == "none" and not stale:
            entry = Entry.of(want, self.nodes[key].digest, finding.current.revisit)
            await post(want.stack, Post(entries={key: entry}))
            return ResourceResult(
                row=settle_row(row, finding.current, None, now()), seen=finding.current
            )

        made_in_this_run = step.action == "create" and key in self._touched
        self._touched.add(key)
        if key in self.impatient:
            node.strategy = node.strategy.model_copy(update={"wait": 0})
            node.preempt &= key in self.may_preempt
            row.attempts = self.attempts.get(key, [])[-_ATTEMPTS_CARRIED:]
        carried, want.handed_over = len(row.attempts), finding.handed_over
        task = ResourceTask(
            route=self.run.route,
            want=want,
            digest=self.nodes[key].digest,
            finding=finding,
            stale=stale,
            consent=made_in_this_run or (step.needs_consent and step.action != "none"),
            approved=None if made_in_this_run else _approved_fields(step, self._planned[key]),
            new_target=self._has_new_target(key),
            replace=key in self.run.options.replace and not made_in_this_run,
            attached=[
                found.current.handle
                for other, found in site.findings.items()
                if found.current and other in self.nodes and self.nodes[other].parent == key
            ],
            doomed=self._doomed[key],
            inherited=[handle.id for handle in finding.resumable],
            allowance=self._allowances.get(key),
            expires=self._expires,
            provisional=site.provisional,
            regions=site.regions.get(key),
            row=row,
        )
        try:
            result = await self.run.child(
                "Resource", key, f"Bring up {key}, a {node.kind}", task, ResourceResult
            )
        except ChildWorkflowError as error:
            why = fault("internal", f"its workflow ended early: {error.cause}")
            return ResourceResult(row=settle_row(row, None, why, now()))
        self._doomed[key] = result.doomed
        self.attempts[key] = [*self.attempts.get(key, []), *result.row.attempts[carried:]][-100:]
        site.findings[key] = finding.model_copy(update={"resumable": []})
        if result.seen and result.row.state == "ready":
            site.findings[key] = Finding(
                inputs=want.digest,
                current=result.seen,
                mark=result.seen.handle.mark,
                retired=[*finding.retired, *result.retired],
            )
        return result

    def _has_new_target(self, key: str) -> bool:
        """Whether any machines that the plan did not count for it are this run's own work."""
        actions = {self.steps[need].action for need in self.nodes[key].needs} - {"none"}
        counted = self._planned[key].inputs is not None and not self._planned[key].side_effects
        return bool(actions) and (counted or actions == {"create"})

    def _is_ready(self, key: str, site: Site) -> bool:
        return key in site.results and site.results[key].row.state == "ready"

    def _can_build_on(self, need: str, node: Node, site: Site) -> bool:
        """What hangs on a parent is put back even if the parent's update failed."""
        seen = site.results[need].seen
        still_stands = need == node.parent and seen is not None and seen.phase == "ready"
        return self._is_ready(need, site) or (
            still_stands and self.steps[node.key].action != "create"
        )


def _losers(record: Record, key: str, finding: Finding) -> list[Handle]:
    """The plan may have found a use for one that the record has as doomed."""
    wanted = [*finding.resumable, *([finding.current.handle] if finding.current else [])]
    spared = {handle.id for handle in [*wanted, *finding.retired]}
    return [*(h for h in record.handles("doomed", key=key) if h.id not in spared), *finding.losers]


def _approved_fields(step: Step, planned: Finding) -> list[str] | None:
    """None where the plan showed a replacement, or that there may be one."""
    if step.action == "replace" or (planned.current and planned.inputs is None):
        return None
    return [change.field for change in step.changes]
