"""From the engine's opaque `Want` to the typed `Wanted` that an adapter takes."""

from typing import Any

from pydantic import ValidationError

from moorage.activities.providers.base import Wanted
from moorage.activities.support.secrets import Secrets
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.graph import Node, Want
from moorage.stackfile.kinds import MODELS
from moorage.stackfile.resource import Resource


def spec_of(node: Node, secrets: Secrets) -> Resource:
    try:
        return MODELS[node.kind].model_validate(secrets.reveal(node.spec))
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        message = f"with its references filled in, {field} is not valid: {first['msg']}"
        raise CloudError("invalid", message) from None


def wanted_from(want: Want, secrets: Secrets, candidate: Json | None = None) -> Wanted[Any]:
    spec = spec_of(want.node, secrets)
    return Wanted(
        want.stack, want.node.key, spec, want.scope, want.parent, candidate, want.handed_over
    )
