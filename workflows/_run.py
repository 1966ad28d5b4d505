"""What `Up` and `Down` share: check the input, hold the lease, and always end with a report."""

import asyncio
import re
from abc import ABC, abstractmethod
from datetime import timedelta
from typing import Any, TypeVar

from pydantic import ValidationError
from temporalio import workflow
from temporalio.api.failure.v1 import ApplicationFailureInfo, Failure
from temporalio.exceptions import ActivityError, FailureError

from moorage.decisions import summaries
from moorage.decisions.backoff import silence_allowed
from moorage.decisions.state import cancel_unfinished
from moorage.model.authority import Mandate
from moorage.model.errors import ErrorInfo, error_info
from moorage.model.graph import StackGraph, Route, RunOptions
from moorage.model.ids import SUPERSEDED
from moorage.model.messages import (
    CLAIM,
    FINISH,
    PREPARE,
    SURVEY,
    Prepared,
    Request,
    PlanResult,
    PlanTask,
)
from moorage.model.notices import Event, Webhook
from moorage.model.preemption import Restoration, domain_of
from moorage.model.report import Report, ResourceStatus
from moorage.model.state import LeaseRequest, RunResult, StateUpdate, Record, RunRef
from moorage.workflows._search_attributes import set_attributes
from moorage.workflows._temporal import call, despite_cancel, find_route, now, post, stop
from moorage.workflows.notify import notify_and_wait
from moorage.workflows.preemption import take_turn

T = TypeVar("T")

_PLAUSIBLE_NAME = re.compile(r"[a-z][a-z0-9-]{0,62}")


def read_request(stack: Any, options: Any, *, name_will_do: bool) -> Request:
    """Input comes from anywhere, the web UI included, so no shape is taken for granted."""
    try:
        checked = RunOptions.model_validate(options or {})
    except ValidationError as error:
        faults = ((".".join(map(str, ("options", *e["loc"]))), e["msg"]) for e in error.errors())
        raise invalid([f"{field}: {message}" for field, message in faults]) from None
    if isinstance(stack, dict) and set(stack) == {"name"} and name_will_do:
        stack = stack["name"]
    name = stack.get("name") if isinstance(stack, dict) else stack
    plausible = isinstance(name, str) and _PLAUSIBLE_NAME.fullmatch(name)
    if isinstance(stack, str) and not name_will_do:
        raise invalid(["the input must be the stack as a JSON object, not text"])
    if isinstance(stack, str) and not plausible:
        raise invalid(["a stack's name is lower-case letters, digits and hyphens"])
    return Request(stack=str(name) if plausible else "", document=stack, options=checked)


def invalid(problems: list[str]) -> FailureError:
    """Made whole here, or the SDK would bury the messages under a stack trace."""
    info = ApplicationFailureInfo(type="InvalidStack", non_retryable=True)
    failure = Failure(message="\n".join(problems), application_failure_info=info)
    return FailureError(failure.message, failure=failure)


async def prepare(route: Route, request: Request) -> Prepared:
    prepared = await call(route, PREPARE, request, "Check the stack and the credentials")
    if prepared.problems:
        raise invalid(prepared.problems)
    return prepared


class Run(ABC):
    graph: StackGraph
    route: Route

    def __init__(self, request: Request) -> None:
        info = workflow.info()
        self.stack, self.options, self._request = request.stack, request.options, request
        self.report = Report(stack=self.stack, run=info.workflow_id, started=now())
        self.result = RunResult(
            stack=self.stack,
            run=RunRef(workflow_id=info.workflow_id, run_id=info.run_id),
            report=self.report,
        )
        self._work: asyncio.Task[None] | None = None
        self._children = 0
        self.webhook: Webhook | None = None
        self.off_record = False
        """The record is of a stack of the same name in another project, and is told nothing."""

    @property
    def mandate(self) -> Mandate:
        """What allows the deletes in its plan. An `Up` that lacks approval never gets to them."""
        return "expiry" if self.options.timer else "approval"

    @abstractmethod
    async def act(self, record: Record) -> None:
        """Do the work, with the lease held, and set the report's outcome."""

    async def execute(self) -> Report:
        if self.stack:
            workflow.upsert_memo({"stack": self.stack})
        self.route = await find_route(self.stack)
        self.display("running")
        self._work = asyncio.create_task(self._prepare_and_act())
        try:
            await self._work
        except asyncio.CancelledError:
            self._note_cancel()
            cancel_unfinished(self.report, now())
        except ActivityError as error:
            self.fail(error_info("internal", f"`{error.activity_type}` broke: {error.cause}"))
            cancel_unfinished(self.report, now())
        except FailureError as error:
            self.fail(error_info("invalid", error.message))
            self.display("failed")
            raise
        self.report.finished = now()
        finishing = call(self.route, FINISH, self.result, "Give the stack back")
        with_record = await despite_cancel(finishing)
        report = self.report if self.off_record else with_record
        self.display(report.outcome)
        if report.outcome in ("ready", "no_capacity", "failed") and not self.result.quiet:
            report.warnings += await despite_cancel(self.announce(report.outcome))
        return report

    def _note_cancel(self) -> None:
        """A timer's run that gives way was not cancelled by anyone, and has no reason."""
        reason = workflow.cancellation_reason()
        superseded = reason is None or reason.startswith(SUPERSEDED)
        self.report.outcome = "cancelled"
        self.result.stopped = "superseded" if superseded else "cancelled"
        if superseded:
            self.report.warnings.append("a later run has taken over")

    def display(self, state: str | None = None) -> None:
        """Bring the run's page in the web UI up to date."""
        workflow.set_current_details(summaries.details(self.report))
        if state:
            set_attributes(self.route, self.stack, workflow.info().workflow_type.lower(), state)

    def hear(self, busy: dict[str, ResourceStatus]) -> None:
        """What activities wait for is known to the stack's record, which passes it on."""
        for key, status in busy.items():
            if (own := self.report.resources.get(key)) and own.finished is None:
                own.state, own.waiting_for, own.trying = (
                    status.state,
                    status.waiting_for,
                    status.trying,
                )
        self.display()

    async def give_quota_back(self, record: Record) -> None:
        """What this run has freed may be owed to stacks that it once preempted."""
        entries, identity = record.entries, self.graph.identity
        domains = [
            domain_of(ref, identity)
            for ref in record.refs("current")
            if (entry := entries.get(ref.key)) and entry.resource and entry.resource.node.preempt
        ]
        for domain in dict.fromkeys(domains):
            restoration = Restoration(route=self.route, identity=identity, domain=domain)
            if restoring := await take_turn(self.route, domain, "Restore", restoration):
                await workflow.wait_condition(restoring.done)

    async def announce(self, event: Event) -> list[str]:
        lines = summaries.announcement(self.report)
        return await notify_and_wait(self.webhook, self.stack, event, lines)

    def stop(self) -> None:
        if self._work:
            self._work.cancel()

    def fail(self, error: ErrorInfo) -> None:
        self.report.outcome, self.report.error = "failed", error

    async def planned(self, record: Record) -> PlanResult:
        task = PlanTask(graph=self.graph, options=self.options, record=record)
        planned = await call(self.route, SURVEY, task, "Look at the cloud and make the plan")
        self.graph.identity = self.report.scope = planned.plan.scope
        self.report.plan, self.report.warnings = planned.plan, list(planned.plan.warnings)
        return planned

    async def tell(self, update: StateUpdate) -> None:
        if not self.off_record:
            await post(self.stack, update)

    async def show(self, key: str, status: ResourceStatus) -> None:
        self.report.resources[key] = status
        self.display()
        await self.tell(StateUpdate(statuses={key: status}))

    async def child(self, kind: str, key: str, summary: str, task: object, gives: type[T]) -> T:
        """Cancelling this waits for the child to wind up, so that nothing is left unrecorded."""
        self._children += 1
        serial = f"{workflow.info().run_id[-4:]}-{self._children}"
        child = await workflow.start_child_workflow(
            kind,
            task,
            id=f"{self.stack}/{key}/{serial}",
            task_queue=self.route.queue,
            task_timeout=timedelta(seconds=self.route.heartbeat),
            result_type=gives,
            static_summary=summaries.summary(summary),
        )
        try:
            # Awaiting the child itself would drop a result that arrives together with a cancel.
            await workflow.wait_condition(child.done)
        except asyncio.CancelledError:
            child.cancel()
            await despite_cancel(workflow.wait_condition(child.done))
            if child.cancelled() or child.exception():
                raise
        result: T = child.result()
        return result

    async def _prepare_and_act(self) -> None:
        prepared = await prepare(self.route, self._request)
        if workflow.info().workflow_type == "Up":
            self.webhook = prepared.webhook
        if prepared.graph is None:
            assert prepared.error
            return self.fail(prepared.error)
        self.graph, usual = prepared.graph, self.route.heartbeat
        self.route.heartbeat = silence_allowed(usual, len(self.graph.nodes))
        claim = LeaseRequest(
            stack=self.stack,
            run=self.result.run,
            route=self.route,
            supersedes=self.options.timer is None,
            by_name=not self.graph.nodes and self.options.timer is None,
        )
        record = await call(self.route, CLAIM, claim, "Wait for the stack's lease")
        size = max(len(self.graph.nodes), len(record.entries))
        self.route.heartbeat = silence_allowed(usual, size)
        return await self.act(record)


async def together(jobs: list["asyncio.Task[None]"]) -> None:
    """Await them all. If cancelled, cancel them all and still see each one end."""
    try:
        await workflow.wait_condition(lambda: all(job.done() for job in jobs))
    except asyncio.CancelledError:
        await stop(*jobs)
        raise
    for job in jobs:
        job.result()
