"""Converts the engine's untyped resource to the typed one that an adapter takes."""

from typing import Any

from pydantic import ValidationError

from moorage.activities.providers.base import DesiredResource
from moorage.activities.support.secrets import Secrets
from moorage.model.candidate import Candidate
from moorage.model.errors import CloudError
from moorage.model.graph import ResolvedResource
from moorage.stackfile.kinds import MODELS


def desired_from(
    resource: ResolvedResource,
    secrets: Secrets,
    kind: str | None = None,
    candidate: Candidate | None = None,
) -> DesiredResource[Any]:
    """`kind` picks one of the resource's alternatives. By default it is the resource itself."""
    node = resource.node
    try:
        spec = MODELS[node.kind].model_validate(secrets.reveal(node.spec))
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        message = f"with its references filled in, {field} is not valid: {first['msg']}"
        raise CloudError("invalid", message) from None
    return DesiredResource(
        stack=resource.stack,
        key=node.key,
        spec=next(each for each in spec.with_alternatives() if each.kind == (kind or node.kind)),
        identity=resource.identity,
        parent=resource.parent,
        candidate=candidate,
        handed_over=resource.handed_over,
    )
