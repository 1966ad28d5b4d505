"""Settings that a cloud accepts and then does not show as they were sent.

No table can list them all. When a create or an update succeeds and a difference remains, the
resource gets a label with a digest of that difference. From then on no install counts it, until
the file's value or the cloud's moves.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from moorage.activities.providers.base import DesiredResource
from moorage.activities.support.recent import recent
from moorage.model.base import digest
from moorage.model.resource import LABEL_PREFIX, Change, Observation, ResourceRef

_FIELD = "accepted"
_LABEL = f"{LABEL_PREFIX}{_FIELD}-"
_LONGEST_WRITE = 24 * 3600
_PLACEMENT = ("candidates", "cluster", "project")
"""Fields that never count as accepted, as a digest of them would hide real edits.

They can change while the spec does not, or they describe only a part of it.
"""


@dataclass
class _Writes:
    """The writes that this worker has sent for one resource and has not yet read back."""

    created_from: str | None = None
    running: dict[str, str] = field(default_factory=dict)
    """The cloud's operation for each change."""
    put_once: set[str] = field(default_factory=set)
    succeeded: set[str] = field(default_factory=set)
    labelled: set[str] = field(default_factory=set)


class ReadBack:
    def __init__(self) -> None:
        self._writes = recent(_LONGEST_WRITE)

    def created(self, ref: ResourceRef, desired: DesiredResource[Any]) -> None:
        self._writes[ref.id] = _Writes(created_from=_spec_digest(desired))

    def updated(self, ref: ResourceRef, changes: list[Change], operation: str) -> None:
        # Other fields, such as a size, may be moved back at once by someone else.
        if keys := [_key(each) for each in changes if "api" in each.field.split(".")[:2]]:
            writes = self._writes.get(ref.id) or _Writes()
            writes.running |= dict.fromkeys(keys, operation)
            self._writes[ref.id] = writes

    def put(self, ref: ResourceRef, changes: list[Change]) -> None:
        """Record a write that completes at once but is visible to reads only later.

        The engine sends a change again only once reads have had time to catch up.
        """
        writes, keys = self._writes.get(ref.id) or _Writes(), set(map(_key, changes))
        writes.succeeded |= writes.put_once & keys
        writes.put_once |= keys
        self._writes[ref.id] = writes

    async def poll(self, ref: ResourceRef, has_succeeded: Callable[[str], Awaitable[bool]]) -> None:
        """Call this before reading the resource, so that the read is the later of the two."""
        writes = self._writes.get(ref.id) or _Writes()
        for key, operation in list(writes.running.items()):
            if await has_succeeded(operation):
                writes.running.pop(key, None)
                writes.succeeded.add(key)

    def drop_accepted(
        self,
        observed: Observation,
        desired: DesiredResource[Any],
        labels: Mapping[str, str],
        unverified: Iterable[str],
    ) -> None:
        """Move what the cloud has accepted from the observation's changes to its note."""
        writes = self._writes.get(observed.ref.id) or _Writes()
        is_new = writes.created_from == _spec_digest(desired)
        pending = [change for change in observed.changes if _label(change) not in labels]
        accepted = [
            change
            for change in pending
            if _key(change) in writes.succeeded or (is_new and _needs_a_create(change))
        ]
        # A difference that shows up later is drift.
        keys = set(map(_key, pending))
        writes.running = {key: each for key, each in writes.running.items() if key in keys}
        writes.put_once &= keys
        writes.succeeded &= keys
        if observed.delivered and not accepted:
            writes.created_from = None

        kept = [change for change in pending if change not in accepted]
        dropped = [change.field for change in observed.changes if change not in kept]
        observed.note = with_unverified(observed.note, [*unverified, *dropped])
        new = {_label(change): change.field for change in accepted}
        # A read that shows a new label is later than the write. If the difference has gone from
        # it, the read before was stale, and the label would hide real drift.
        writes.labelled -= {label for label in map(_label, observed.changes) if label in labels}
        edits = new | {label: None for label in writes.labelled if label in labels}
        writes.labelled |= new.keys()
        observed.changes = kept + ([Change(field=_FIELD, after=edits)] if edits else [])


def with_unverified(note: str, fields: list[str]) -> str:
    caveat = f"the cloud's answer does not confirm {', '.join(dict.fromkeys(fields))}"
    return "; ".join(filter(None, [note, caveat])) if fields else note


@dataclass(frozen=True)
class LabelEdit:
    """The labels that `drop_accepted` asks for, and the change that represents them."""

    change: Change
    add: dict[str, str]
    remove: list[str]

    def over(self, labels: Mapping[str, str]) -> dict[str, str]:
        return {key: value for key, value in labels.items() if key not in self.remove} | self.add


def label_edit(changes: list[Change]) -> LabelEdit | None:
    for change in changes:
        if change.field == _FIELD:
            add = {label: "true" for label, name in change.after.items() if name}
            return LabelEdit(change, add, [label for label in change.after if label not in add])
    return None


def _needs_a_create(change: Change) -> bool:
    return change.effect == "replace" and change.field not in _PLACEMENT


def _spec_digest(desired: DesiredResource[Any]) -> str:
    return digest(desired.spec.model_dump())


def _key(change: Change) -> str:
    return digest([change.field, change.after])


def _label(change: Change) -> str:
    return _LABEL + digest([change.field, change.before, change.after], 8)
