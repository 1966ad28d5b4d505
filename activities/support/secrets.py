"""The worker's secrets: putting them into a spec, and taking them out of any text."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from moorage.model.errors import CloudError
from moorage.model.references import REFERENCE, SECRET, map_text, references
from moorage.stackfile.problems import Path, Problem
from moorage.stackfile.secrets import VARIABLE_PREFIX

HIDDEN = "(hidden)"

_SHORTEST = 8
"""Anything shorter turns up in ordinary text, where hiding it would give it away."""
_SHORTEST_CREDENTIAL = 16
"""Anything shorter is a placeholder, such as an emulator takes."""
_ESCAPE_OR_REFERENCE = re.compile(r"\$\$\{|" + REFERENCE.pattern)


class Secrets:
    def __init__(self, environ: Mapping[str, str], credentials: Iterable[str] = ()) -> None:
        """`credentials` names further variables whose values are to be hidden."""
        self._values = {
            name.removeprefix(VARIABLE_PREFIX): value
            for name, value in environ.items()
            if name.startswith(VARIABLE_PREFIX) and value
        }
        given = (environ.get(name, "") for name in (*credentials, "TEMPORAL_API_KEY"))
        real = [value for value in given if len(value) >= _SHORTEST_CREDENTIAL]
        forms = {form for value in [*self._values.values(), *real] for form in _forms(value)}
        self._forms = sorted(forms, key=len, reverse=True)

    def __bool__(self) -> bool:
        return bool(self._values)

    def problems(self, spec: Any, path: Path) -> Iterator[Problem]:
        """A problem for each use of a secret that this worker cannot fill in."""
        for place, key, name in references(spec, path):
            if key == SECRET and (lack := self._lack(name)):
                yield Problem(place, *lack)

    def reveal(self, spec: Any) -> Any:
        """Fill in secrets and undo escapes. It is one pass, so neither can produce the other."""

        def value(match: re.Match[str]) -> str:
            if match[1] != SECRET:
                return match[0] if match[1] else "${"
            if lack := self._lack(match[2]):
                raise CloudError("invalid", *lack)
            return self._values[match[2]]

        return map_text(spec, lambda text: _ESCAPE_OR_REFERENCE.sub(value, text))

    def hide(self, text: str) -> str:
        """The text without secrets, and without the credentials that came from variables."""
        for form in self._forms:
            text = text.replace(form, HIDDEN)
        return text

    def _lack(self, name: str) -> tuple[str, str] | None:
        variable = VARIABLE_PREFIX + name
        if name not in self._values:
            return f"the worker has no secret `{name}`", f"set {variable} where the worker runs"
        if len(self._values[name]) < _SHORTEST:
            message = f"the secret `{name}` is too short to be kept out of messages"
            return message, f"give {variable} at least {_SHORTEST} characters"
        return None


def _forms(value: str) -> set[str]:
    """The spellings in which an error might quote it."""
    raw = value.encode(errors="surrogateescape")
    quoted = {json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value)}
    encoded = {quote(raw), quote(raw, safe=""), quote_plus(raw), base64.b64encode(raw).decode()}
    reflowed = {" ".join(value.split()), *map(str.strip, value.splitlines())}
    forms = {value, *(each[1:-1] for each in quoted), *encoded, *reflowed}
    return {form for form in forms if len(form) >= _SHORTEST}
