"""Entries that a pod's lists repeat. `kubectl apply` takes them, and server-side apply does not."""

import copy
from collections.abc import Iterator
from typing import Any

from moorage.model.base import Json
from moorage.stackfile.problems import Path, Problem
from moorage.stackfile.suggestions import shown

_TEMPLATE = ("spec", "template", "spec")
_POD_SPECS: dict[tuple[str, str], Path] = {
    ("v1", "Pod"): ("spec",),
    ("v1", "PodTemplate"): ("template", "spec"),
    ("v1", "ReplicationController"): _TEMPLATE,
    ("apps/v1", "DaemonSet"): _TEMPLATE,
    ("apps/v1", "Deployment"): _TEMPLATE,
    ("apps/v1", "ReplicaSet"): _TEMPLATE,
    ("apps/v1", "StatefulSet"): _TEMPLATE,
    ("batch/v1", "Job"): _TEMPLATE,
    ("batch/v1", "CronJob"): ("spec", "jobTemplate", *_TEMPLATE),
}
_KEYS = {"env": "name", "ports": "containerPort", "imagePullSecrets": "name", "hostAliases": "ip"}


def without_repeats(body: Json) -> tuple[Json, list[Problem]]:
    """An object whose pods behave the same. Where there is none, one of the problems is an error.

    Custom resources are left alone, as the server treats their lists alike for every client.
    """
    pod = _POD_SPECS.get((body["apiVersion"], body["kind"]))
    if pod is None:
        return body, []
    body = copy.deepcopy(body)
    problems = [problem for path in _lists(body, pod) for problem in _fold(body, path)]
    return body, problems


def _lists(body: Json, pod: Path) -> Iterator[Path]:
    yield from ((*pod, "imagePullSecrets"), (*pod, "hostAliases"))
    for group in ("initContainers", "containers"):
        for index in range(len(_list_at(body, (*pod, group)))):
            yield from ((*pod, group, index, "env"), (*pod, group, index, "ports"))


def _list_at(node: Any, path: Path) -> list[Any]:
    """Empty if the object has another shape, which is for the server to refuse."""
    try:
        for part in path:
            node = node[part]
    except (LookupError, TypeError):
        return []
    return node if isinstance(node, list) else []


def _fold(body: Json, path: Path) -> Iterator[Problem]:
    entries, field = _list_at(body, path), str(path[-1])
    if not all(isinstance(entry, dict) and _KEYS[field] in entry for entry in entries):
        return
    kept: dict[tuple[str, str], Json] = {}
    for index, entry in enumerate(entries):
        name = str(entry[_KEYS[field]])
        key = (name, str(entry.get("protocol") or "TCP"))
        if (earlier := kept.get(key)) is None:
            kept[key] = entry
            continue
        place, twice = (*path, index), f"{shown(name)} is listed twice"
        if field == "env" and not _is_used(name, earlier, [*kept.values(), entry]):
            del kept[key]  # It moves down, as it may use the variables in between.
            kept[key] = entry
            yield Problem(place, f"{twice}, so the last counts", "remove one", "warning")
        elif (both := _joined(field, earlier, entry)) is not None:
            kept[key] = both
            yield Problem(place, f"{twice}, and is applied once", "remove one", "warning")
        else:
            message = f"{twice} and both entries count, but server-side apply takes only one"
            yield Problem(place, message, "make them one entry")
    entries[:] = kept.values()


def _is_used(name: str, definition: Json, entries: list[Json]) -> bool:
    """Whether a later variable takes its value, as `$(NAME)`."""
    later = entries[entries.index(definition) + 1 :]
    return any(f"$({name})" in str(entry.get("value")) for entry in later)


def _joined(field: str, first: Json, second: Json) -> Json | None:
    if field == "env":
        return first if first == second and "$(" not in str(first.get("value")) else None
    if field == "hostAliases":
        names = [name for each in (first, second) for name in _list_at(each, ("hostnames",))]
        return first | {"hostnames": names}
    return first | second if first | second == second | first else None
