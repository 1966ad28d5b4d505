"""Compares a stack file with a cloud's answer, which may omit, add or normalise fields."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from moorage.model.base import Json
from moorage.model.resource import Change

_EMPTY: tuple[object, ...] = ("", "0", "0s", 0, [], {})
"""Protobuf's JSON leaves these out. It writes 64-bit numbers and durations as text."""


Effect = Literal["harmless", "disruptive", "replace"]


@dataclass(frozen=True)
class Edit:
    """One call, and the changes that it makes. No call can make those whose effect is `replace`."""

    changes: list[Change]
    operation: str = ""
    request: Json = field(default_factory=dict)
    unverified: list[str] = field(default_factory=list)
    """Fields of the file that the cloud's answer neither confirms nor contradicts."""

    def by(self, operation: str, request: Json) -> Self:
        return replace(self, operation=operation, request=request)


def replacement(name: str, before: Any, after: Any) -> Iterator[Change]:
    """A change that only a new resource can make, if the file asks for something else."""
    if after is not None and before != after:
        yield Change(field=name, before=before, after=after, effect="replace")


def entry_changes(name: str, live: Mapping[str, str], asked: Mapping[str, str]) -> list[Change]:
    """The differences between two sets of labels or tags."""
    return [
        Change(field=f"{name}.{key}", before=live.get(key), after=asked.get(key))
        for key in sorted({*live, *asked})
        if live.get(key) != asked.get(key)
    ]


@dataclass(frozen=True)
class Mismatch:
    """One value that does not read back as it was asked. Lists add nothing to the path."""

    path: str
    live: Any
    asked: Any


@dataclass(frozen=True)
class Comparison:
    differs: bool
    unverified: list[str]
    """The paths whose values the cloud's answer neither confirms nor contradicts."""


@dataclass(frozen=True)
class Dialect:
    """How the cloud returns one type of resource. A path also covers every field below it."""

    returned: tuple[str, ...] = ()
    """Known to be returned whenever they are set, so that absent means unset."""
    input_only: tuple[str, ...] = ()
    extended: tuple[str, ...] = ()
    """Lists to which the cloud adds entries."""
    same_text: Callable[[str, str], bool] = operator.eq
    is_alias: Callable[[Mismatch], bool] = lambda _: False
    """Whether the two values may be equivalent, although only the cloud could confirm it."""

    def compare(self, path: str, live: Any, asked: Any, *, destroys: bool) -> Comparison:
        """A change that `destroys` needs proof. One made in place needs only a mismatch."""
        found = list(self._mismatches(path, live, asked))
        unverified = [each.path for each in found if self._is_unverified(each, destroys)]
        return Comparison(len(unverified) < len(found), list(dict.fromkeys(unverified)))

    def _is_unverified(self, mismatch: Mismatch, destroys: bool) -> bool:
        if _is_under(mismatch.path, self.input_only) or self.is_alias(mismatch):
            return True
        # Protobuf sends no false, so the cloud's own default may have taken its place.
        unproven = mismatch.live is None or mismatch.asked in _EMPTY
        return destroys and unproven and not _is_under(mismatch.path, self.returned)

    def _mismatches(self, path: str, live: Any, asked: Any) -> Iterator[Mismatch]:
        if isinstance(asked, dict):
            for name, value in asked.items():
                yield from self._mismatches(f"{path}.{name}", (live or {}).get(name), value)
        elif live is None:
            if asked not in _EMPTY:
                yield Mismatch(path, None, asked)
        elif isinstance(asked, list):
            yield from self._list_mismatches(path, live, asked)
        elif isinstance(asked, str) and isinstance(live, str):
            if not self.same_text(live, asked):
                yield Mismatch(path, live, asked)
        elif live != asked:
            yield Mismatch(path, live, asked)

    def _list_mismatches(self, path: str, live: list[Any], asked: list[Any]) -> Iterator[Mismatch]:
        """Compare lists as sets: order and duplicates are ignored."""
        has_more = _distinct(live) > _distinct(asked) and not _is_under(path, self.extended)
        if has_more or (asked and not live):
            yield Mismatch(path, live, asked)
            return
        for entry in asked:
            tries = [list(self._mismatches(path, each, entry)) for each in live]
            yield from min(tries, key=_distance)


def as_far_as_asked(live: Any, asked: Any) -> Any:
    """The live value without the fields that the file does not mention."""
    if not (isinstance(live, dict) and isinstance(asked, dict)):
        return live
    return {name: as_far_as_asked(live[name], asked[name]) for name in asked if name in live}


def cost(edits: Sequence[Edit]) -> tuple[bool, int, int]:
    """Orders the entries of `candidates` that a resource could have come from, likeliest first."""
    changes = [change for edit in edits for change in edit.changes]
    replaces = any(change.effect == "replace" for change in changes)
    return replaces, len(changes), sum(len(edit.unverified) for edit in edits)


def _is_under(path: str, paths: tuple[str, ...]) -> bool:
    return any(f"{path}.".startswith(f"{each}.") for each in paths)


def _distinct(entries: list[Any]) -> int:
    return len(set(map(repr, entries)))


def _distance(mismatches: list[Mismatch]) -> tuple[int, int]:
    return sum(each.live is not None for each in mismatches), len(mismatches)
