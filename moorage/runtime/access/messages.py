"""What signatures and payloads are bound to. Clients and workers must agree on all of it."""

from collections.abc import Iterator

from google.protobuf.message import Message
from temporalio.api.common.v1 import Header, Payload, SearchAttributes

from moorage.runtime.access.keys import Subject

CANCEL = "__moorage_cancel"
"""The signal that cancels a run. Temporal's own request has no room for a header, and it keeps
only the first that it gets, which could be a stranger's."""
REFUSED = "moorage refused this, as it was not signed with the key of the server's home"


def activity(run: str, activity_id: str, name: str) -> Subject:
    return Subject("activity", f"{run} {activity_id}", name)


def activity_result(run: str, activity_id: str) -> str:
    return f"returned {run} {activity_id}"


def heartbeat(run: str, activity_id: str) -> str:
    return f"heartbeat {run} {activity_id}"


def workflow_result(first_run: str, run: str = "") -> str:
    """Without `run`, what the results of all the runs of one chain begin with."""
    return f"result {first_run} {run}"


def answer(nonce: str) -> str:
    return f"answer {nonce}"


def memo(workflow_id: str, field: str) -> str:
    return f"memo {field} {workflow_id}"


def payloads_in(message: Message) -> Iterator[Payload]:
    return (part for part in parts_of(message) if isinstance(part, Payload))


def parts_of(message: Message) -> Iterator[Message]:
    """It and all that it nests, but for the headers and search attributes, which stay plain."""
    yield message
    if not isinstance(message, Payload | Header | SearchAttributes):
        for field, value in message.ListFields():
            if (kind := field.message_type) is None:
                continue
            if kind.GetOptions().map_entry:
                items = value.values()
            else:
                items = [value] if isinstance(value, Message) else value
            for item in items:
                if isinstance(item, Message):
                    yield from parts_of(item)


def text(words: str) -> Payload:
    return Payload(metadata={"encoding": b"binary/plain"}, data=words.encode())
