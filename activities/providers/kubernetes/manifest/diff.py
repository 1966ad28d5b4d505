"""The fields in which an object would change."""

from collections.abc import Iterator
from typing import Any

from moorage.activities.providers.kubernetes.objects import OWNER, ObjectRef
from moorage.activities.support.secrets import HIDDEN
from moorage.model.base import Json
from moorage.model.resource import Change

_NOT_OURS = {
    "status",
    "metadata.managedFields",
    "metadata.resourceVersion",
    "metadata.generation",
    f"metadata.annotations.{OWNER}",
}


def differences(obj: ObjectRef, live: Json, applied: Json) -> list[Change]:
    """`applied` is the server's own account of the result, so its defaults are no difference."""
    changes = []
    for path, before, after in _walk("", live, applied):
        shrinks = _stops_pods(obj, path, before, after)
        if obj.kind == "Secret" and not path.startswith("metadata.labels"):
            before, after = (None if each is None else HIDDEN for each in (before, after))
        change = Change(field=f"{obj}.{path}", before=before, after=after)
        changes.append(change.model_copy(update={"effect": "disruptive"}) if shrinks else change)
    return changes


def _stops_pods(obj: ObjectRef, path: str, before: Any, after: Any) -> bool:
    """Custom resources, such as a LeaderWorkerSet or a RayJob, use the same words."""
    if not path.startswith("spec.") or obj.kind == "CronJob":  # Its running Jobs are left alone.
        return False
    field = path.rpartition(".")[2]
    if field in ("replicas", "parallelism") and isinstance(before, int):
        return isinstance(after or 0, int) and (after or 0) < before
    return field == "suspend" and after is True


def _walk(path: str, before: Any, after: Any) -> Iterator[tuple[str, Any, Any]]:
    if before == after or path in _NOT_OURS:
        return
    old, new = _members(before), _members(after)
    if old is None or new is None or (old == new and list(old) != list(new)) or not (old or new):
        yield path, before, after
        return
    for name in old | new:
        yield from _walk(f"{path}.{name}".lstrip("."), old.get(name), new.get(name))


def _members(value: Any) -> Json | None:
    """The members of a mapping, or of a list of named items such as containers."""
    if value is None or isinstance(value, dict):
        return value or {}
    if isinstance(value, list) and all(isinstance(i, dict) and "name" in i for i in value):
        named = {str(item["name"]): item for item in value}
        return named if len(named) == len(value) else None
    return None
