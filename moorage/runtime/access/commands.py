"""Signing what one run of a workflow sends."""

from collections.abc import Iterable
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.bridge.proto.workflow_commands import (
    SignalExternalWorkflowExecution,
    WorkflowCommand,
)
from temporalio.workflow import Info

from moorage.runtime.access import messages
from moorage.runtime.access.codec import set_purposes
from moorage.runtime.access.keys import Keys, Subject

_CANCELS = 2**31
"""The first sequence number of the cancelling signals, far above the workflow's own."""


class Commands:
    def __init__(self, keys: Keys, info: Info) -> None:
        self._keys, self._info = keys, info
        self.since = 0
        """When the start of the workflow's first run was signed."""
        self.answers: dict[str, str] = {}
        """The purpose of each answer that a query is owed."""
        self._activities: dict[int, str] = {}
        self._children: dict[int, str] = {}
        self._first_runs: dict[int, str] = {}
        self._cancels: dict[int, str] = {}
        self._next_cancel = _CANCELS

    def started(self, child: int, run: str) -> None:
        self._first_runs[child] = run

    def child_result(self, child: int) -> str:
        self._cancels.pop(child, None)
        return messages.workflow_result(self._first_runs.get(child, "none"))

    def activity_result(self, activity: int) -> str:
        return messages.activity_result(self._info.run_id, self._activities.pop(activity, "")) + " "

    def is_cancel(self, signal: int) -> bool:
        return signal >= _CANCELS

    def signed(self, commands: Iterable[WorkflowCommand]) -> list[WorkflowCommand]:
        """Sign the commands, and add a signed signal for each cancel among them."""
        commands, signals = list(commands), []
        for command in commands:
            kind = command.WhichOneof("variant") or ""
            body = getattr(command, kind)
            self._sign(kind, body)
            if kind == "cancel_child_workflow_execution":
                self._cancels[body.child_workflow_seq] = body.reason
            elif kind == "request_cancel_external_workflow_execution":
                signals.append(
                    self._cancel(body.reason, workflow_execution=body.workflow_execution)
                )
        # A signal to a child that has yet to start would be lost.
        for child in [child for child in self._cancels if self._first_runs.get(child)]:
            reason = self._cancels.pop(child)
            signals.append(self._cancel(reason, child_workflow_id=self._children[child]))
        return [*signals, *commands]

    def _cancel(self, reason: str, **target: Any) -> WorkflowCommand:
        self._next_cancel += 1
        signal = SignalExternalWorkflowExecution(
            seq=self._next_cancel,
            signal_name=messages.CANCEL,
            args=[messages.text(reason)],
            **target,
        )
        self._sign("signal_external_workflow_execution", signal)
        return WorkflowCommand(signal_external_workflow_execution=signal)

    def _sign(self, kind: str, body: Any) -> None:
        info = self._info
        match kind:
            case "schedule_activity" | "schedule_local_activity":
                self._activities[body.seq] = body.activity_id
                subject = messages.activity(info.run_id, body.activity_id, body.activity_type)
                self._add_header(subject, body, body.arguments)
            case "start_child_workflow_execution":
                self._children[body.seq] = body.workflow_id
                subject = Subject("start", body.workflow_id, body.workflow_type)
                self._add_header(subject, body, body.input)
                _bind_memo(body.workflow_id, body.memo)
            case "continue_as_new_workflow_execution":
                name = body.workflow_type or info.workflow_type
                subject = Subject("start", info.workflow_id, name)
                self._add_header(subject, body, body.arguments, self.since or 1)
                _bind_memo(info.workflow_id, body.memo)
            case "signal_external_workflow_execution":
                target = body.child_workflow_id or body.workflow_execution.workflow_id
                self._add_header(Subject("signal", target, body.signal_name), body, body.args)
            case "modify_workflow_properties":
                _bind_memo(info.workflow_id, body.upserted_memo.fields)
            case "complete_workflow_execution":
                purpose = messages.workflow_result(info.first_execution_run_id, info.run_id)
                set_purposes([body.result], [f"{purpose} {info.workflow_id}"])
            case "respond_to_query":
                purpose = self.answers.pop(body.query_id, "")
                if body.HasField("succeeded"):
                    set_purposes([body.succeeded.response], [purpose])

    def _add_header(
        self, subject: Subject, body: Any, arguments: Any, since: int | None = None
    ) -> None:
        signature, header = self._keys.sign(subject, len(arguments), since)
        body.headers[subject.header].CopyFrom(header)
        set_purposes(arguments, signature.purposes(len(arguments)))


def _bind_memo(workflow_id: str, memo: dict[str, Payload]) -> None:
    set_purposes([memo[field] for field in memo], [messages.memo(workflow_id, f) for f in memo])
