"""Validates `api:` fields against GKE's protobuf schema, and normalises them as GKE does."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any

from google.protobuf import json_format, message_factory

from moorage.activities.providers.gcp.documents import dig, ownership_overrides, unknown_field
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.references import REFERENCE
from moorage.stackfile.problems import Path, Problem
from moorage.stackfile.suggestions import choose_from, shown

_LABELS = ("resourceLabels", "config.labels", "config.resourceLabels")
_RESERVED: Mapping[str, Mapping[str, str]] = {
    "Cluster": {
        "name": "name",
        "nodePools": "system_pool",
        "nodeConfig": "system_pool",
        "initialNodeCount": "system_pool",
    },
    "NodePool": {"name": "name"},
}


@cache
def sdk() -> Any:
    """google-cloud-container, which is slow to import."""
    return import_module("google.cloud.container_v1")


def fields_of(message: str) -> Mapping[str, Any]:
    return {field.json_name: field for field in _descriptor(message).fields}


def api_problems(api: Json, message: str, path: Path) -> Iterator[Problem]:
    if not api:
        return
    reader = _Reader()
    fields = reader.message(api, _descriptor(message), path)
    yield from reader.problems
    for name, instead in _RESERVED[message].items():
        if name in fields:
            yield Problem((*path, name), "moorage sets this itself", f"use `{instead}`")
    for labels in _LABELS:
        yield from ownership_overrides(dig(fields, labels), (*path, *labels.split(".")))


def canonical(api: Json, message: str) -> Json:
    """In camelCase, with enums by name and 64-bit numbers as text."""
    reader = _Reader()
    fields = reader.message(api, _descriptor(message), ("api",)) if api else {}
    if reader.problems:
        raise CloudError("invalid", "; ".join(map(str, reader.problems)))
    return fields


def overlaid(live: Json, asked: Json, message: str) -> Json:
    """What is asked, over what is live. Choosing one field of a `oneof` drops the others."""
    return _overlaid(live, asked, _descriptor(message)) if asked else live


def _overlaid(live: Json, asked: Json, descriptor: Any) -> Json:
    result = dict(live)
    for field in (each for each in descriptor.fields if each.json_name in asked):
        for alternative in field.containing_oneof.fields if field.containing_oneof else ():
            result.pop(alternative.json_name, None)
        below, value = live.get(field.json_name, {}), asked[field.json_name]
        if isinstance(value, dict):
            inner = field.message_type
            is_map = inner.GetOptions().map_entry
            value = below | value if is_map else _overlaid(below, value, inner)
        result[field.json_name] = value
    return result


def _descriptor(message: str) -> Any:
    return getattr(sdk(), message).pb().DESCRIPTOR


class _Reader:
    """Continues after a problem, so that all are reported at once."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []

    def message(self, written: Any, descriptor: Any, path: Path) -> Json:
        if not isinstance(written, dict):
            self.problems.append(Problem(path, f"must be a mapping of {descriptor.name}'s fields"))
            return {}
        camel = {field.json_name: field for field in descriptor.fields}
        known = camel | {field.name.rstrip("_"): field for field in descriptor.fields}
        fields = {}
        for name, value in written.items():
            if name not in known:
                owner = f"GKE's {descriptor.name}"
                self.problems.append(unknown_field((*path, name), owner, known))
            elif value is not None:
                fields[known[name].json_name] = self._field(value, known[name], (*path, name))
        return {name: value for name, value in fields.items() if value is not None}

    def _field(self, written: Any, field: Any, path: Path) -> Any:
        inner = field.message_type
        if inner is None or inner.full_name.startswith("google.protobuf."):
            return self._value(written, field, path)
        if inner.GetOptions().map_entry:
            return self._value(_as_text(written), field, path)
        if not field.is_repeated:
            return self.message(written, inner, path)
        if isinstance(written, list):
            return [self.message(item, inner, (*path, i)) for i, item in enumerate(written)]
        self.problems.append(Problem(path, "must be a list"))
        return None

    def _value(self, written: Any, field: Any, path: Path) -> Any:
        if isinstance(written, str) and REFERENCE.search(written) and not field.is_repeated:
            return written
        holder = message_factory.GetMessageClass(field.containing_type)()
        try:
            json_format.ParseDict({field.json_name: written}, holder)
        except (json_format.ParseError, TypeError, ValueError):
            self.problems.append(_misfit(written, field, path))
            return None
        # Protobuf drops defaults. False and [] still ask for something; 0 and "" leave it to GKE.
        default = written if written is False or written == [] else None
        return json_format.MessageToDict(holder).get(field.json_name, default)


def _as_text(mapping: Any) -> Any:
    """GKE's maps hold text, where YAML reads `true` and `1` as something else."""
    if not isinstance(mapping, dict):
        return mapping
    return {k: str(v).lower() if isinstance(v, int) else v for k, v in mapping.items()}


def _misfit(written: Any, field: Any, path: Path) -> Problem:
    if field.enum_type and not field.is_repeated:
        names = [value.name for value in field.enum_type.values]
        hint = choose_from(str(written), names)
        return Problem(path, f"{shown(written)} is not a value of {field.enum_type.name}", hint)
    if field.message_type:
        is_map = field.message_type.GetOptions().map_entry
        expected = "a mapping of text" if is_map else f"a {field.message_type.name}"
    elif field.is_repeated:
        expected = "a list of valid values"
    else:
        words = {field.TYPE_STRING: "text (put it in quotes)", field.TYPE_BOOL: "true or false"}
        expected = words.get(field.type, "a valid number")
    return Problem(path, f"{shown(written)} is not {expected}")
