"""Reading and comparing Google's JSON, where only what was asked for counts."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from moorage.activities.providers.diff import entry_changes
from moorage.model.base import Json
from moorage.model.resource import LABEL_PREFIX, Change, Ownership
from moorage.stackfile.merging import merged
from moorage.stackfile.problems import Path, Problem
from moorage.stackfile.suggestions import did_you_mean


def dig(document: Any, path: str, default: Any = None) -> Any:
    for name in path.split("."):
        if not isinstance(document, dict) or name not in document:
            return default
        document = document[name]
    return document


def without(document: Json, paths: Collection[str]) -> Json:
    copy = merged(document)
    for path in paths:
        parent, _, name = path.rpartition(".")
        (dig(copy, parent, {}) if parent else copy).pop(name, None)
    return copy


def tail(link: str) -> str:
    return link.rpartition("/")[2]


def label_changes(field: str, live: Mapping[str, str], asked: Mapping[str, str]) -> list[Change]:
    """The label differences. A label that Google manages counts only if the file sets it."""
    before = {key: value for key, value in live.items() if key in asked or not is_managed(key)}
    return entry_changes(field, before, asked)


def relabelled(live: Mapping[str, str], asked: Mapping[str, str]) -> dict[str, str]:
    """The labels asked for, beside those that moorage and Google keep."""
    return {key: value for key, value in live.items() if is_managed(key)} | dict(asked)


def with_ownership_labels(labels: Mapping[str, str], ownership: Ownership | None) -> dict[str, str]:
    ours = tuple(Ownership.label_keys()) if ownership else LABEL_PREFIX
    kept = {key: value for key, value in labels.items() if not key.startswith(ours)}
    return kept | (ownership.labels() if ownership else {})


def is_managed(key: str) -> bool:
    """Whether a label or taint is one that moorage or Google puts on by itself."""
    domain = key.rpartition("/")[0]
    return key.startswith((LABEL_PREFIX, "goog-")) or domain.endswith(
        ("gke.io", "kubernetes.io", "cloud.google.com")
    )


def unknown_field(path: Path, owner: str, known: Collection[str]) -> Problem:
    return Problem(path, f"{owner} has no such field", did_you_mean(str(path[-1]), known))


def ownership_overrides(labels: Any, path: Path) -> Iterator[Problem]:
    for key in labels if isinstance(labels, dict) else ():
        if str(key).startswith(LABEL_PREFIX):
            yield Problem((*path, key), f"labels that start with {LABEL_PREFIX} record ownership")
