"""Data as it was written: ordinary text, lists and mappings that remember their lines.

Every scalar but null is a `Word`, which is text. A model's field therefore decides whether `1.30`
is a version or a number, and a value that an importer moves elsewhere takes its line along.
"""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from moorage.stackfile.problems import Path, Problem

_BOOLEANS = {
    spelling: value
    for value, words in ((True, "true yes on"), (False, "false no off"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
# No octal or base 60: `010` and `1:30` stay as they were typed.
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,18}|(?=\.[0-9]))(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")


class Place(NamedTuple):
    file: str | None = None
    line: int | None = None


NOWHERE = Place()


class Word(str):
    place: Place
    bare: bool
    """Written without quotes, so that it may stand for a number or a boolean."""

    def __new__(cls, text: str, place: Place = NOWHERE, bare: bool = False) -> "Word":
        word = super().__new__(cls, text)
        word.place, word.bare = place, bare
        return word


class Table(dict[str, Any]):
    def __init__(self, entries: Any = (), place: Place = NOWHERE) -> None:
        super().__init__(entries)
        self.place = place


class Items(list[Any]):
    def __init__(self, items: Iterable[Any], place: Place) -> None:
        super().__init__(items)
        self.place = place


def place_of(value: object, default: Place = NOWHERE) -> Place:
    return value.place if isinstance(value, Word | Table | Items) and value.place.file else default


def typed(value: Any) -> Any:
    """Plain data, with bare words as the numbers and booleans that YAML takes them for."""
    if isinstance(value, dict):
        return {str(name): typed(item) for name, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if not isinstance(value, Word):
        return value
    if value.bare and (number := _NUMBER.fullmatch(value)):
        return float(value) if number[2] or number[3] else int(value)
    return _BOOLEANS.get(value, str(value)) if value.bare else str(value)


def worded(value: Any) -> Any:
    """JSON data as if read from a file. Fractions stay numbers, as their spelling is lost."""
    if isinstance(value, dict):
        return Table({n: worded(item) for n, item in value.items()}, place_of(value))
    if isinstance(value, list):
        return [worded(item) for item in value]
    return Word(json.dumps(value), bare=True) if isinstance(value, int) else value


def reworded(value: Any, change: Callable[[Word], str]) -> Any:
    """A copy in which every value's text has been through `change`, and has kept its line."""
    if isinstance(value, dict):
        return Table({n: reworded(item, change) for n, item in value.items()}, place_of(value))
    if isinstance(value, list):
        return Items((reworded(item, change) for item in value), place_of(value))
    return Word(change(value), value.place, value.bare) if isinstance(value, Word) else value


def quoted(value: Any, where: Callable[[Word], bool] = lambda word: True) -> Any:
    """A copy in which those words stay text, as if they had been written in quotes."""
    if isinstance(value, dict):
        return Table({n: quoted(item, where) for n, item in value.items()}, place_of(value))
    if isinstance(value, list):
        return [quoted(item, where) for item in value]
    return Word(value, value.place) if isinstance(value, Word) and where(value) else value


def locate(root: Any, path: Path) -> Place:
    """Where the field was written, or else its nearest enclosing mapping or list."""
    node, place = root, place_of(root)
    for part in path:
        if isinstance(node, dict) and part in node:
            key = next(key for key in node if key == part)
            node = node[part]
            place = place_of(key, place_of(node, place))
        elif isinstance(node, list) and isinstance(part, int) and part < len(node):
            node = node[part]
            place = place_of(node, place)
        elif part != 0:  # A list's only item may be written without the list.
            break
    return place


def located(problems: Iterable[Problem], root: Any) -> list[Problem]:
    """The problems with their places filled in, in reading order."""
    placed = [p if p.file else at(locate(root, p.path), p) for p in problems]
    return sorted(dict.fromkeys(placed), key=lambda p: (p.file or "", p.line or 0))


def at(place: Place, problem: Problem) -> Problem:
    return replace(problem, file=place.file, line=place.line)
