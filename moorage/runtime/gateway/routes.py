"""Turning the web UI's HTTP calls into Temporal's requests, by the API's own annotations."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from google.api import annotations_pb2  # type: ignore[import-untyped]
from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, MethodDescriptor
from google.protobuf.message import Message

from moorage.runtime.gateway.methods import METHODS, new_request

_VARIABLE = re.compile(r"\{([\w.]+)[^}]*\}")


def _routes() -> Iterator[tuple[str, str, MethodDescriptor, str]]:
    for method in METHODS.values():
        rule = method.GetOptions().Extensions[annotations_pb2.http]
        for binding in (rule, *rule.additional_bindings):
            if (verb := binding.WhichOneof("pattern")) and verb != "custom":
                yield verb.upper(), getattr(binding, verb), method, binding.body


_ROUTES = [route for route in _routes() if route[1].startswith("/api/")]


def translate(
    verb: str, raw_path: str, query: Iterable[tuple[str, str]], body: bytes
) -> tuple[MethodDescriptor, Message] | None:
    """None if the call is not one of Temporal's. Raises `ValueError` if it is malformed."""
    for route_verb, template, method, body_field in _ROUTES:
        if verb == route_verb and (
            found := re.fullmatch(_VARIABLE.sub("([^/]+)", template), raw_path)
        ):
            request = new_request(method)
            given = json.loads(body) if body_field and body else {}
            in_path = zip(_VARIABLE.findall(template), map(unquote, found.groups()), strict=True)
            parts = [given if body_field in ("", "*") else {body_field: given}]
            parts += [_nested(method.input_type, *pair) for pair in (*query, *in_path)]
            try:
                for part in parts:
                    json_format.ParseDict(part, request, ignore_unknown_fields=True)
            except json_format.ParseError as error:
                raise ValueError(str(error)) from None
            return method, request
    return None


def _nested(message: Descriptor, path: str, text: str) -> dict[str, Any]:
    name, _, rest = path.partition(".")
    field = message.fields_by_name.get(name) or message.fields_by_camelcase_name.get(name)
    if field is None or not (text or rest):
        return {}
    if rest:
        return {name: _nested(field.message_type, rest, text)} if field.message_type else {}
    return {name: text == "true" if field.type == field.TYPE_BOOL else text}
