"""YAML and JSON text as a tree that remembers its lines.

The tree is composed here, from PyYAML's events, so that nesting and aliases are bounded before
they cost anything and a repeated key is seen rather than overwritten.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from moorage.stackfile import bounds
from moorage.stackfile.problems import InvalidStack, Path, Problem
from moorage.stackfile.source_map import Items, Place, Table, Word, at
from moorage.stackfile.suggestions import did_you_mean, shown

_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = {"", "~", "null", "Null", "NULL"}
_STANDARD_TAG = re.compile(r"!|tag:yaml\.org,2002:(str|int|float|bool|null|map|seq|timestamp)")
_JSON_ESCAPE = re.compile(r"\\\\|(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})", re.IGNORECASE)
_ODD_SPACE = r"[\u00a0\u2000-\u200b\u202f\u3000]"
_RETYPE = "the line holds an unusual space, as text from web pages does: retype it"
_COMMON_MISTAKES = {
    r"^ *\t": "YAML cannot be indented with tabs: use spaces",
    _ODD_SPACE: _RETYPE,
    r"[\u201c\u201d\u2018\u2019]": "the line holds curly quotes: use straight ones",
    r"^(<{7}|={7}|>{7})": "finish the merge that left this marker",
    r"^\s*```": "remove the Markdown fence",
    r"\{\{|\{%": "this looks like a template: give moorage the expanded form",
    r"[\[{][^\"']*\$\{": 'inside [ ] or { }, put a reference in quotes: "${key.output}"',
    r"^\s*//": "comments start with #",
    r": [^\"'\[{]*: ": "put a value that holds `: ` in quotes",
}


def read(
    text: str,
    file: str,
    problems: list[Problem],
    first_line: int = 1,
    *,
    last_key_wins: bool = False,
) -> list[Any]:
    """The documents that are not empty. Problems that do not stop the reading go to `problems`.

    With `last_key_wins`, a repeated key is read as kubectl reads it, and is only a warning.
    """
    if unreadable := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line = first_line + text.count("\n", 0, unreadable.start())
        message = f"the control character {shown(unreadable[0])} is not allowed"
        raise InvalidStack([Problem((), message, "remove it", file=file, line=line)])
    if text.lstrip().startswith(("{", "[")):
        text = _JSON_ESCAPE.sub(_joined, text)
    composer = _Composer(
        yaml.parse(text, _PARSER), Place(file, first_line), problems, last_key_wins
    )
    try:
        return [document for document in composer.documents() if document is not None]
    except yaml.MarkedYAMLError as error:
        raise InvalidStack([_syntax_problem(error, text, file, first_line)]) from None


def _joined(escape: re.Match[str]) -> str:
    """JSON writes some characters as a pair of escapes, which YAML does not read."""
    return json.loads(f'"{escape[0]}"') if escape[1] else escape[0]


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, file: str, first: int) -> Problem:
    lines = text.removesuffix("\n").split("\n")
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    numbers = [min(mark.line, len(lines) - 1) for mark in marks] or [0]
    message = f"not valid YAML: {error.problem}"
    if "nesting depth" in message:  # The parser looks ahead, so its own limit can come first.
        return Problem((), bounds.TOO_DEEP, file=file, line=first + numbers[0])
    if error.context and numbers[-1] != numbers[0]:
        message += f" {error.context} that starts on line {first + numbers[-1]}"
    for number in numbers:
        for pattern, advice in _COMMON_MISTAKES.items():
            if re.search(pattern, lines[number][:500]):
                return Problem((), message, advice, file=file, line=first + number)
    # `key:` and an unusual space is not a key, which the parser learns only on the next line.
    if numbers[0] and re.search(f":{_ODD_SPACE}", lines[numbers[0] - 1]):
        return Problem((), message, _RETYPE, file=file, line=first + numbers[0] - 1)
    advice = "check the indentation, quotes and brackets here and just above"
    return Problem((), message, advice, file=file, line=first + numbers[0])


class _Composer:
    def __init__(
        self, events: Iterator[Any], start: Place, problems: list[Problem], last_key_wins: bool
    ) -> None:
        self._events = events
        self._start = start
        self._problems = problems
        self._last_key_wins = last_key_wins
        self._anchors: dict[str, Any] = {}
        self._values = 0
        self._characters = 0

    def documents(self) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                yield self._node(next(self._events), ())

    def _node(self, event: Any, path: Path) -> Any:
        place = Place(self._start.file, (self._start.line or 1) + event.start_mark.line)
        if isinstance(event, yaml.AliasEvent):
            return self._copy(self._anchored(str(event.anchor), path, place), path, place)
        self._count(getattr(event, "value", ""), path, place)
        if event.tag and not _STANDARD_TAG.fullmatch(event.tag):
            message = f"the tag {shown(event.tag)} means nothing here"
            self._report(place, path, message, "remove it, or put the value in quotes")
        node: Any
        if isinstance(event, yaml.MappingStartEvent):
            node = self._table(path, place)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = (self._node(item, (*path, i)) for i, item in enumerate(self._children()))
            node = Items(items, place)
        else:
            bare = not event.tag.endswith(("!", "str")) if event.tag else not event.style
            node = None if bare and event.value in _NULLS else Word(event.value, place, bare)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _table(self, path: Path, place: Place) -> Table:
        table = Table(place=place)
        keys: dict[str, Word] = {}
        merged: list[Any] = []
        for event in self._children():
            key = self._node(event, path)
            value = self._node(next(self._events), (*path, key) if isinstance(key, str) else path)
            if not isinstance(key, Word):
                advice = "expand the template first, or put the text in quotes"
                self._report(place, path, f"a key must be text, not {shown(key)}", advice)
            elif re.search(_ODD_SPACE, key):
                self._report(key.place, path, f"{shown(key)} is not the key it seems", _RETYPE)
            elif key == "<<" and key.bare:
                merged += value if isinstance(value, list) else [value]
            elif key in keys and self._last_key_wins:
                message = f"this key is given twice, so line {keys[key].place.line} is ignored"
                warning = Problem((*path, key), message, "remove one", "warning")
                self._problems.append(at(key.place, warning))
                del table[key]  # Or the table would keep the first key's line.
                keys[key], table[key] = key, value
            elif key in keys:
                message = f"this key is given twice, first on line {keys[key].place.line}"
                self._report(key.place, (*path, key), message, "remove or rename one")
            else:
                keys[key], table[key] = key, value
        for other in merged:
            if isinstance(other, dict):
                table.update({name: item for name, item in other.items() if name not in table})
            else:
                self._report(place, path, f"`<<` merges mappings, not {shown(other)}")
        return table

    def _anchored(self, anchor: str, path: Path, place: Place) -> Any:
        if anchor not in self._anchors:
            message = f"no anchor {shown('&' + anchor)} is complete before this alias"
            advice = did_you_mean(anchor, self._anchors) or "put text that starts with * in quotes"
            raise InvalidStack([at(place, Problem(path, message, advice))])
        return self._anchors[anchor]

    def _copy(self, node: Any, path: Path, place: Place) -> Any:
        self._count(node if isinstance(node, str) else "", path, place)
        if isinstance(node, Table):
            self._characters += sum(map(len, node))
            entries = {name: self._copy(item, (*path, name), place) for name, item in node.items()}
            return Table(entries, node.place)
        if isinstance(node, list):
            return [self._copy(item, (*path, i), place) for i, item in enumerate(node)]
        return node

    def _count(self, text: str, path: Path, place: Place) -> None:
        self._values += 1
        self._characters += len(text)
        if excess := bounds.excess(len(path), self._values, self._characters):
            raise InvalidStack([at(place, Problem((), excess))])

    def _report(self, place: Place, path: Path, message: str, advice: str | None = None) -> None:
        self._problems.append(at(place, Problem(path, message, advice)))
