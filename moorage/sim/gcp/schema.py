"""Reads request bodies, holding GKE's to the schema in Google's own client library."""

import json
from typing import TypeVar

from moorage.sim.gcp.errors import invalid
from moorage.sim.wire import Json

T = TypeVar("T")


def read_json(body: bytes) -> Json:
    try:
        document = json.loads(body or b"{}")
    except ValueError as error:
        raise invalid(f"Invalid JSON payload received. {error}") from error
    if not isinstance(document, dict):
        raise invalid("Invalid JSON payload received. Root element must be a message.")
    return document


def canonical(schema: str, document: Json) -> Json:
    """The document as GKE would say it: camelCase, enums by name, zeros left out."""
    # Slow to import, and a simulation may never write to GKE.
    from google.cloud import container_v1
    from google.protobuf import json_format

    message = getattr(container_v1, schema).pb()()
    try:
        json_format.ParseDict(document, message)
    except json_format.ParseError as error:
        raise invalid(f"Invalid JSON payload received. {str(error).splitlines()[0]}") from error
    return json_format.MessageToDict(message)


def field(document: Json, name: str, default: T) -> T:
    """A field of a service whose schema is not at hand, which must be of its default's type."""
    value = document.get(name)
    if value is None:
        return default
    if not isinstance(value, type(default)):
        raise invalid(f"Invalid JSON payload received. Invalid value at '{name}'.")
    return value


def check_fields(document: Json, known: str) -> None:
    if unknown := sorted(document.keys() - known.split()):
        raise invalid(f'Invalid JSON payload received. Unknown name "{unknown[0]}".')
