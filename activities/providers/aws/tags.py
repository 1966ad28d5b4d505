"""Tags: the mark, and notes of what moorage put where no mark fits."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from moorage.model.base import Json, digest
from moorage.model.resource import MARK_PREFIX, Mark

Tags = dict[str, str]

_VALUE_LIMIT = 256
_UNCUT = 50
"""How much of a stack's name survives in every default name."""


def as_list(tags: Mapping[str, str]) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def from_list(tags: Iterable[Json]) -> Tags:
    return {tag["Key"]: tag.get("Value", "") for tag in tags}


def labels(mark: Mark | None) -> Tags:
    return mark.labels() if mark else {}


def remarking(tags: Tags, mark: Mark | None) -> tuple[Tags, list[str]]:
    """The tags to add and the keys to remove. Releasing removes the notes too."""
    new = labels(mark)
    stale = Mark.label_keys() if mark else [key for key in tags if key.startswith(MARK_PREFIX)]
    return differing(new, tags), [key for key in stale if key in tags and key not in new]


def differing(wanted: Tags, live: Tags) -> Tags:
    return {key: value for key, value in wanted.items() if live.get(key) != value}


def changes_hands(tags: Tags, mark: Mark | None) -> bool:
    return not owned_with(tags, mark) or mark is None


def owned_with(tags: Tags, mark: Mark | None) -> bool:
    """Whether the tags hold a mark of the same stack; given no mark, of any stack."""
    found = Mark.from_labels(tags)
    return found is not None and (mark is None or found.stack == mark.stack)


def may_belong(name: str, stack: str | None) -> bool:
    """Whether `name` could be one of the stack's default names."""
    return stack is None or name.startswith(re.sub(r"[^a-z0-9]+", "-", f"{stack}-")[:_UNCUT])


@dataclass(frozen=True)
class Note:
    """A set of names kept in tags. It holds digests, as tags are short and fussy."""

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
        return f"{MARK_PREFIX}{self.subject}-"

    def _lines(self, tags: Tags) -> Tags:
        return {key: line for key, line in tags.items() if key.startswith(self._prefix)}

    def _entries(self, tags: Tags) -> list[str]:
        return " ".join(self._lines(tags).values()).split()
