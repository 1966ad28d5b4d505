"""A stack's Kubernetes clusters, as `nodes` and `kubeconfig` show them. No token is among this."""

from pydantic import Field

from moorage.model.base import Data
from moorage.model.errors import ErrorInfo
from moorage.model.location import Location


class ClustersTask(Data):
    stack: str
    nodes: bool = False
    """List the nodes too, which needs a route to each API server."""


class ClusterNode(Data):
    name: str
    pool: str | None
    """None for a node that is in no pool."""
    zone: str
    machine: str
    gpus: int
    """Those that pods can be given."""
    ready: bool


class ClusterView(Data):
    location: Location = Field(alias="address")
    server: str = ""
    authority: str = ""
    """The server's CA certificate, in base64. Empty for a kubeconfig context."""
    nodes: list[ClusterNode] = []
    warnings: list[str] = []
    error: ErrorInfo | None = Field(default=None, alias="fault")


class Clusters(Data):
    clusters: list[ClusterView] = []
