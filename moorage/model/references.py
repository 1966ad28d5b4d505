"""`${key.output}` references between resources. `$${` stands for a literal `${`."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

REFERENCE = re.compile(r"(?<!\$)\$\{([\w-]+)\.([\w-]+)\}")
SECRET = "secret"
"""The key of references that only a worker fills in."""


def map_text(value: Any, change: Callable[[str], Any]) -> Any:
    """A copy of JSON-like data with every string value passed through `change`."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {name: map_text(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [map_text(item, change) for item in value]
    return value


def references(
    value: Any, path: tuple[str | int, ...] = ()
) -> Iterator[tuple[tuple[str | int, ...], str, str]]:
    """The path, key and output of each reference."""
    if isinstance(value, str):
        yield from ((path, key, output) for key, output in REFERENCE.findall(value))
    elif isinstance(value, dict | list):
        for part, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from references(item, (*path, part))


def resolve(value: Any, outputs: Mapping[str, Mapping[str, Any]]) -> Any:
    """Fill in references to the keys in `outputs`, and leave the rest as written.

    Outputs are the cloud's text, so they are escaped: not even two side by side make a reference.
    """

    def fill(text: str) -> str:
        done, plain, at = "", "", 0
        for match in REFERENCE.finditer(text):
            plain, at = plain + unescape(text[at : match.start()]), match.end()
            if match[1] in outputs:
                found = outputs[match[1]].get(match[2])
                plain += "" if found is None else str(found)
            else:
                done, plain = done + _escape(plain) + match[0], ""
        return done + _escape(plain + unescape(text[at:])) if at else text

    return map_text(value, fill)


def unescape(value: Any) -> Any:
    return map_text(value, lambda text: text.replace("$${", "${"))


def _escape(text: str) -> str:
    return text.replace("${", "$${")
