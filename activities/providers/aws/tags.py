"""Ownership tags, and tags that record what moorage manages on parts that cannot be tagged."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from moorage.model.base import Json, digest
from moorage.model.resource import LABEL_PREFIX, Ownership

Tags = dict[str, str]

_VALUE_LIMIT = 256
_UNCUT = 50
"""How much of a stack's name survives in every default name."""


def as_list(tags: Mapping[str, str]) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def from_list(tags: Iterable[Json]) -> Tags:
    return {tag["Key"]: tag.get("Value", "") for tag in tags}


def labels(ownership: Ownership | None) -> Tags:
    return ownership.labels() if ownership else {}


def ownership_edit(tags: Tags, ownership: Ownership | None) -> tuple[Tags, list[str]]:
    """The tags to add and the keys to remove. Releasing removes the notes too."""
    new = labels(ownership)
    stale = (
        Ownership.label_keys()
        if ownership
        else [key for key in tags if key.startswith(LABEL_PREFIX)]
    )
    return differing(new, tags), [key for key in stale if key in tags and key not in new]


def differing(desired: Tags, live: Tags) -> Tags:
    return {key: value for key, value in desired.items() if live.get(key) != value}


def changes_owner(tags: Tags, ownership: Ownership | None) -> bool:
    return not owned_with(tags, ownership) or ownership is None


def owned_with(tags: Tags, ownership: Ownership | None) -> bool:
    """Whether the tags name the same stack as `ownership`, or any stack if that is None."""
    found = Ownership.from_labels(tags)
    return found is not None and (ownership is None or found.stack == ownership.stack)


def may_belong(name: str, stack: str | None) -> bool:
    """Whether `name` could be one of the stack's default names."""
    return stack is None or name.startswith(re.sub(r"[^a-z0-9]+", "-", f"{stack}-")[:_UNCUT])


@dataclass(frozen=True)
class Note:
    """A set of names kept in tags, as digests: tags limit both length and characters."""

    subject: str

    def holds(self, tags: Tags, name: str) -> bool:
        return digest(name, 8) in self._entries(tags)

    def is_empty(self, tags: Tags) -> bool:
        return not self._entries(tags)

    def of(self, names: Iterable[str], over: Tags) -> Tags:
        """The tags that note exactly `names`, once laid over the tags `over`."""
        lines = textwrap.wrap(" ".join(sorted({digest(name, 8) for name in names})), _VALUE_LIMIT)
        written = {f"{self._prefix}{number}": line for number, line in enumerate(lines, 1)}
        return dict.fromkeys(self._lines(over), "") | written

    @property
    def _prefix(self) -> str:
        return f"{LABEL_PREFIX}{self.subject}-"

    def _lines(self, tags: Tags) -> Tags:
        return {key: line for key, line in tags.items() if key.startswith(self._prefix)}

    def _entries(self, tags: Tags) -> list[str]:
        return " ".join(self._lines(tags).values()).split()
