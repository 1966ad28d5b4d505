"""Letting a workflow see only what its owner sent.

This wraps the workflow and not its handlers, as an interceptor can neither refuse a cancel nor
see what an activity's result was sealed for.
"""

from typing import Any

from temporalio.api.failure.v1 import ApplicationFailureInfo, Failure
from temporalio.bridge.proto.workflow_activation import (
    InitializeWorkflow,
    WorkflowActivation,
    WorkflowActivationJob,
)
from temporalio.bridge.proto.workflow_commands import (
    FailWorkflowExecution,
    QueryResult,
    UpdateResponse,
    WorkflowCommand,
)
from temporalio.bridge.proto.workflow_completion import Success, WorkflowActivationCompletion
from temporalio.worker import WorkflowInstance

from moorage.runtime.access import messages
from moorage.runtime.access.codec import purpose_of
from moorage.runtime.access.commands import Commands
from moorage.runtime.access.keys import Keys, Signature, Subject
from moorage.runtime.runners import WrappedInstance

_RACE_NANOSECONDS = 10 * 10**9
"""Of two clients that send a message with a start, the one that signed first may lose."""
_REFUSAL = Failure(
    message=messages.REFUSED,
    application_failure_info=ApplicationFailureInfo(type="Refused", non_retryable=True),
)


class CheckedInstance(WrappedInstance):
    """Each verdict follows from the history and the used nonces, so a replay repeats it."""

    def __init__(self, inner: WorkflowInstance, keys: Keys) -> None:
        super().__init__(inner)
        self._info, self._keys = inner.get_info(), keys
        self._commands = Commands(keys, self._info)
        self._used_nonces: set[str] = set()
        self._is_owners = self._is_cancelled = False

    def activate(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
        replies: list[WorkflowCommand] = []
        for job in act.jobs:
            if job.HasField("initialize_workflow") and not self._start(job.initialize_workflow):
                failing = FailWorkflowExecution(failure=_REFUSAL)
                replies.append(WorkflowCommand(fail_workflow_execution=failing))
        refused = [place for place, job in enumerate(act.jobs) if not self._admits(job, replies)]
        for place in reversed(refused):
            del act.jobs[place]
        done = WorkflowActivationCompletion(successful=Success())
        if act.jobs:
            done = self._inner.activate(act)
        if done.HasField("successful"):
            commands = self._commands.signed(done.successful.commands)
            del done.successful.commands[:]
            done.successful.commands.extend([*reversed(replies), *commands])
        return done

    def _start(self, start: InitializeWorkflow) -> bool:
        """A reset or a second start repeats a signature that another run has used."""
        info = self._info
        subject = Subject("start", info.workflow_id, info.workflow_type)
        signature = self._keys.verify(subject, start.headers, [*map(purpose_of, start.arguments)])
        if signature and info.original_execution_run_id == info.run_id:
            self._commands.since = signature.since
            self._is_owners = self._keys.nonces.start(signature.nonce, info.run_id)
        return self._is_owners

    def _admits(self, job: WorkflowActivationJob, replies: list[WorkflowCommand]) -> bool:
        match job.WhichOneof("variant"):
            case "query_workflow":
                query = job.query_workflow
                if signature := self._verify("query", query.query_type, query, query.arguments):
                    self._commands.answers[query.query_id] = messages.answer(signature.nonce)
                    return True
                failed = QueryResult(query_id=query.query_id, failed=_REFUSAL)
                replies.append(WorkflowCommand(respond_to_query=failed))
                return False
            case "do_update":  # No workflow defines an update, so all are rejected.
                update = job.do_update
                no = UpdateResponse(
                    protocol_instance_id=update.protocol_instance_id, rejected=_REFUSAL
                )
                replies.append(WorkflowCommand(update_response=no))
                return False
            case "signal_workflow":
                return self._admits_signal(job)
            case "cancel_workflow":
                return False  # Temporal's own request cannot be signed.
            case "resolve_signal_external_workflow":
                if self._commands.is_cancel(job.resolve_signal_external_workflow.seq):
                    return False
            case "resolve_child_workflow_execution_start":
                child = job.resolve_child_workflow_execution_start
                self._commands.started(child.seq, child.succeeded.run_id)
            case "resolve_child_workflow_execution":
                ended = job.resolve_child_workflow_execution
                self._check(ended.result, self._commands.child_result(ended.seq))
            case "resolve_activity":
                returned = job.resolve_activity
                self._check(returned.result, self._commands.activity_result(returned.seq))
        return self._is_owners

    def _admits_signal(self, job: WorkflowActivationJob) -> bool:
        signal = job.signal_workflow
        if not self._is_new("signal", signal.signal_name, signal, signal.input):
            return False
        if signal.signal_name != messages.CANCEL:
            return True
        job.cancel_workflow.reason = signal.input[0].data.decode() if signal.input else ""
        return self._is_first_cancel()

    def _is_first_cancel(self) -> bool:
        was_cancelled, self._is_cancelled = self._is_cancelled, True
        return not was_cancelled

    def _verify(self, kind: str, name: str, job: Any, arguments: Any) -> Signature | None:
        subject = Subject(kind, self._info.workflow_id, name)
        purposes = [*map(purpose_of, arguments)]
        return self._keys.verify(subject, job.headers, purposes) if self._is_owners else None

    def _is_new(self, kind: str, name: str, job: Any, arguments: Any) -> bool:
        """Signed, and not used before: here, in another run, or before this workflow began."""
        signature = self._verify(kind, name, job, arguments)
        if signature is None:
            return False
        if signature.nonce in self._used_nonces:
            return False
        self._used_nonces.add(signature.nonce)
        in_time = signature.since > self._commands.since - _RACE_NANOSECONDS
        return in_time and self._keys.nonces.use(signature.nonce, self._info.run_id)

    def _check(self, resolution: Any, expected: str) -> None:
        """A forged result becomes a failure, which a stranger could have reported anyway."""
        if resolution.HasField("completed"):
            purpose = purpose_of(resolution.completed.result)
            if not f"{purpose} ".startswith(expected):
                failure = resolution.failed.failure
                failure.message = messages.REFUSED
                failure.cause.CopyFrom(_REFUSAL)
                if expected.startswith("result"):
                    failure.child_workflow_execution_failure_info.SetInParent()
                else:
                    failure.activity_failure_info.SetInParent()
