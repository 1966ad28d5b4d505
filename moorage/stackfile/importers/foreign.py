"""Taking another tool's file apart, so that whatever is not taken can be accounted for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from moorage.stackfile.problems import InvalidStack, Path, Problem
from moorage.stackfile.source_map import NOWHERE, Place, Table, Word, at, locate, place_of, typed
from moorage.stackfile.stack import KEY_LENGTH, valid_key
from moorage.stackfile.suggestions import did_you_mean, shown

_UNKNOWN = "not carried over: moorage has no place for this field"


@dataclass
class Draft:
    """A stack in the making. Its values keep the lines of the files that they came from."""

    place: Place
    resources: dict[str, Table] = field(default_factory=dict)
    project: str | None = None
    problems: list[Problem] = field(default_factory=list)
    left_out: list[Problem] = field(default_factory=list)
    """Cloud resources that moorage cannot make."""
    handover: list[str] = field(default_factory=list)

    def add(self, wanted_key: str, place: Place, fields: dict[str, Any]) -> str:
        key = base = valid_key(wanted_key)
        number = 1
        while key in self.resources:
            number += 1
            key = f"{base[: KEY_LENGTH - len(str(number)) - 1]}-{number}"
        self.resources[key] = Table(present(fields), place)
        return key

    def stack(self) -> Table:
        return Table({"project": self.project, "resources": self.resources}, self.place)

    def has_errors(self) -> bool:
        return any(problem.severity == "error" for problem in self.problems)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Record one resource's problems, and go on to the next."""
        try:
            yield
        except InvalidStack as error:
            self.problems += error.problems


def present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, {}, [])}


class Fields:
    """A foreign mapping. Reading a field removes it; `a.b` reaches inside `a`."""

    def __init__(self, node: Any, path: Path, draft: Draft, place: Place = NOWHERE) -> None:
        self.path, self.draft, self.place = path, draft, place_of(node, place)
        if node is not None and not isinstance(node, dict):
            raise self.error("", f"expected a mapping, not {shown(node)}")
        self._written = node or {}
        self._left = {name: value for name, value in self._written.items() if value is not None}
        self._parts: dict[str, Fields] = {}

    def part(self, name: str) -> "Fields":
        """A mapping inside this one. What it leaves is part of what this one leaves."""
        first, _, further = name.partition(".")
        if first not in self._parts:
            node = self._left.pop(first, None)
            self._parts[first] = Fields(node, (*self.path, first), self.draft, self._place(first))
        return self._parts[first].part(further) if further else self._parts[first]

    def take(self, name: str) -> Any:
        holder, last = self._holder(name)
        return holder._left.pop(last, None)

    def peek(self, name: str) -> Any:
        holder, last = self._holder(name)
        return holder._left.get(last)

    def put(self, name: str, value: Any) -> None:
        holder, last = self._holder(name)
        if value is not None:
            holder._left[last] = value

    def text(self, name: str) -> str | None:
        value = self.take(name)
        if value is None or isinstance(value, str):
            return value or None
        raise self.error(name, f"expected text, not {shown(value)}")

    def required(self, name: str) -> str:
        if (value := self.text(name)) is None:
            raise self.missing(name)
        return value

    def flag(self, name: str) -> bool:
        if (value := self.take(name)) is None:
            return False
        if isinstance(flag := typed(Word(str(value), bare=True)), bool):
            return flag
        raise self.error(name, f"expected true or false, not {shown(value)}")

    def count(self, name: str) -> int | None:
        if (value := self.take(name)) is None:
            return None
        number = typed(Word(str(value), bare=True))
        if type(number) in (int, float) and number >= 0 and number == int(number):
            return int(number)
        raise self.error(name, f"expected a whole number, not {shown(value)}")

    def seconds(self, name: str) -> str | None:
        count = self.count(name)
        return None if count is None else Word(f"{count}s", self._place(name))

    def texts(self, name: str) -> list[str]:
        items = _listed(self.take(name))
        for item in items:
            if not isinstance(item, str):
                raise self.error(name, f"expected text, not {shown(item)}")
        return items

    def each(self, name: str) -> list["Fields"]:
        return [
            Fields(item, (*self.path, *name.split("."), index), self.draft, self._place(name))
            for index, item in enumerate(_listed(self.take(name)))
        ]

    def pairs(self, name: str, key: str = "name") -> dict[str, str]:
        """A list of names and values, as a mapping."""
        found: dict[str, str] = {}
        for pair in self.each(name):
            if (label := pair.required(key)) in found:
                raise pair.error(key, f"{shown(label)} is given twice", "remove one")
            found[label] = pair.text("value") or ""
            pair.finish()
        return found

    def rest(self) -> dict[str, Any]:
        """All that has not been taken, in the order in which it was written."""
        parts = {name: left for name, part in self._parts.items() if (left := part.rest())}
        left = {**self._left, **parts}
        return Table({name: left[name] for name in (*self._written, *left) if name in left})

    def take_rest(self) -> dict[str, Any]:
        left = self.rest()
        self._left, self._parts = {}, {}
        return left

    def copy(self) -> "Fields":
        """What is left, to be read again for another resource."""
        return Fields(self.rest(), self.path, self.draft, self.place)

    def drop(self, name: str, reason: str) -> None:
        if self.take(name) is not None:
            self.warn(name, f"not carried over: {reason}")

    def finish(self) -> None:
        """Warn about each remaining field. Use it where there is no `api` to carry them."""
        for name in self._left:
            self.draft.problems.append(self._problem((name,), _UNKNOWN, None, warning=True))
        for part in self._parts.values():
            part.finish()

    def warn(self, name: str, message: str, suggestion: str | None = None) -> None:
        self.draft.problems.append(self._problem(_steps(name), message, suggestion, warning=True))

    def leave_out(self, name: str, message: str) -> None:
        self.draft.left_out.append(self._problem(_steps(name), message, None, warning=True))

    def error(self, name: str, message: str, suggestion: str | None = None) -> InvalidStack:
        return InvalidStack([self._problem(_steps(name), message, suggestion, warning=False)])

    def missing(self, name: str) -> InvalidStack:
        holder, last = self._holder(name)
        for other in holder._left:
            if did_you_mean(other, [last]):
                return holder.error(other, "unknown field", f"did you mean `{last}`?")
        return self.error(name, "this field is required", f"add `{last}:` with a value")

    def _holder(self, name: str) -> tuple["Fields", str]:
        before, _, last = name.rpartition(".")
        return (self.part(before) if before else self), last

    def _place(self, name: str) -> Place:
        place = locate(self._written, _steps(name))
        return place if place.file else self.place

    def _problem(self, path: Path, message: str, advice: str | None, *, warning: bool) -> Problem:
        place = locate(self._written, path) if path else self.place
        problem = Problem((*self.path, *path), message, advice, "warning" if warning else "error")
        return at(place if place.file else self.place, problem)


def _steps(name: str) -> Path:
    return tuple(name.split(".")) if name else ()


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
