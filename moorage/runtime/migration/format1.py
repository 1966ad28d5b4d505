"""Reading the state of format 1, which version 0.1 stored. No workflow code of that version runs.

A workflow's state is its input with its messages applied. Those are read from its history, given
today's names, and put through today's transitions.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel
from temporalio.api.common.v1 import Payloads
from temporalio.api.history.v1 import HistoryEvent

from moorage.decisions import state as transitions
from moorage.decisions.stockout_memory import with_report
from moorage.model.state import LeaseRequest, Progress, RunRef, RunResult, StackState, StateUpdate
from moorage.model.stockout_memory import Stockout, StockReport

M = TypeVar("M", bound=BaseModel)

_RENAMED = {
    "activity": "operation",
    "alarms": "timers",
    "handle": "ref",
    "mark": "ownership",
    "market": "capacity_pool",
    "markings": "updates",
    "orders": "config",
    "reach": "search_scope",
    "rows": "statuses",
    "scope": "identity",
    "standing": "desired_stack",
    "strategy": "placement",
    "things": "resources",
    "unsettled": "unacknowledged",
    "want": "resource",
}


def upgraded(model: type[M], stored: Any) -> M:
    return model.model_validate(_renamed(model, stored))


def _renamed(annotation: Any, value: Any) -> Any:
    """It follows today's types, so that keys in a user's own JSON are never touched."""
    arguments, origin = get_args(annotation), get_origin(annotation)
    if origin is dict and isinstance(value, dict):
        return {key: _renamed(arguments[1], item) for key, item in value.items()}
    if origin is list and isinstance(value, list):
        return [_renamed(arguments[0], item) for item in value]
    if arguments:  # `X | None`
        return _renamed(arguments[0], value)
    is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    if not (is_model and isinstance(value, dict)):
        return value
    types = {name: field.annotation for name, field in annotation.model_fields.items()}
    fields = {}
    for key, item in value.items():
        name = _RENAMED[key] if key not in types and _RENAMED.get(key) in types else key
        is_doomed = (name, item) == ("role", "doomed")
        fields[name] = "pending_deletion" if is_doomed else _renamed(types.get(name), item)
    return fields


def decoded(payloads: Payloads) -> list[Any]:
    """Version 0.1 stored plain JSON."""
    return [json.loads(payload.data or "null") for payload in payloads.payloads]


def arguments_of(events: Sequence[HistoryEvent]) -> list[Any]:
    return decoded(events[0].workflow_execution_started_event_attributes.input)


def messages_in(events: Sequence[HistoryEvent]) -> Iterator[tuple[str, Any, float]]:
    """The name, argument and time of each signal, update and completed activity."""
    scheduled = {}
    for event in events:
        match event.WhichOneof("attributes"):
            case "workflow_execution_signaled_event_attributes":
                signal = event.workflow_execution_signaled_event_attributes
                name, payloads = signal.signal_name, signal.input
            case "workflow_execution_update_accepted_event_attributes":
                update = event.workflow_execution_update_accepted_event_attributes.accepted_request
                name, payloads = update.input.name, update.input.args
            case "activity_task_scheduled_event_attributes":
                scheduled[event.event_id] = event.activity_task_scheduled_event_attributes
                continue
            case "activity_task_completed_event_attributes":
                task = scheduled[event.activity_task_completed_event_attributes.scheduled_event_id]
                name, payloads = task.activity_type.name, task.input
            case _:
                continue
        yield name, next(iter(decoded(payloads)), None), event.event_time.ToNanoseconds() / 1e9


def stack_state(events: Sequence[HistoryEvent]) -> StackState:
    """From a `Record`'s history. A timer that fired in it is still due, and so fires again."""
    state = upgraded(StackState, arguments_of(events)[0])
    for name, message, at in messages_in(events):
        match name:
            case "claim":
                transitions.apply_lease_request(state, upgraded(LeaseRequest, message), at)
            case "post":
                transitions.apply_update(state, upgraded(StateUpdate, message), at)
            case "progress":
                transitions.apply_progress(state, upgraded(Progress, message))
            case "finish":
                transitions.release_lease(state, upgraded(RunResult, message), at)
            case "await_closed":
                transitions.take_lease_back(state, upgraded(RunRef, message), at)
    return state


def stockouts(events: Sequence[HistoryEvent]) -> list[Stockout]:
    known = [upgraded(Stockout, each) for each in arguments_of(events)[0]]
    for _, message, at in messages_in(events):
        known = with_report(known, upgraded(StockReport, message), at)
    return known
