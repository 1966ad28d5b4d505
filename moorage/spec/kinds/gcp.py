"""Google service accounts and addresses."""

from typing import Literal

from moorage.spec.fields import Many, Text
from moorage.spec.resource import Resource


class GoogleResource(Resource):
    project: str | None = None
    """Defaults to the stack's."""


class ServiceAccount(GoogleResource):
    kind: Literal["gcp.service_account"]
    display_name: Text | None = None
    description: Text | None = None
    roles: Many[str] = []
    """Roles to grant on the project."""
    workload_identity: Many[str] = []
    """Kubernetes service accounts, as `namespace/name`, that may act as this account."""

    outputs = ("name", "email", "project")


class Address(GoogleResource):
    kind: Literal["gcp.address"]
    region: str | None = None
    """Leave out for a global address."""
    description: Text | None = None

    outputs = ("name", "address", "project", "region")
