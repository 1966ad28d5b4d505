"""From the engine's opaque `Want` to the typed `Wanted` that an adapter takes."""

from typing import Any

from pydantic import ValidationError

from moorage.activities.providers.base import DesiredResource
from moorage.activities.support.secrets import Secrets
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.graph import ResourceNode, ResolvedResource
from moorage.stackfile.kinds import MODELS
from moorage.stackfile.resource import Resource


def spec_of(node: ResourceNode, secrets: Secrets) -> Resource:
    try:
        return MODELS[node.kind].model_validate(secrets.reveal(node.spec))
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        message = f"with its references filled in, {field} is not valid: {first['msg']}"
        raise CloudError("invalid", message) from None


def desired_from(
    resource: ResolvedResource, secrets: Secrets, candidate: Json | None = None
) -> DesiredResource[Any]:
    spec = spec_of(resource.node, secrets)
    return DesiredResource(
        resource.stack,
        resource.node.key,
        spec,
        resource.identity,
        resource.parent,
        candidate,
        resource.handed_over,
    )
