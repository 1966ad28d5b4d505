"""What a cluster's system pool and a node pool have in common."""

from typing import Literal

from pydantic import Field

from moorage.spec.fields import Many, Spec, Text


class Autoscaling(Spec):
    """Bounds on the nodes in all, never per zone."""

    min: int = Field(default=0, ge=0)
    max: int = Field(ge=1)


class Taint(Spec):
    """Also written as kubectl does: `key=value:NoSchedule`."""

    key: str
    value: Text = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = "NoSchedule"


class Disk(Spec):
    size_gb: int | None = Field(default=None, ge=10)
    type: str | None = None


class Nodes(Spec):
    nodes: int = Field(default=1, ge=0)
    """In all, never per zone."""
    autoscaling: Autoscaling | None = None
    labels: dict[str, Text] = {}
    """Kubernetes node labels."""
    taints: Many[Taint] = []
    disk: Disk = Disk()
    service_account: str | None = None
    """The nodes' account. Defaults to the cluster's."""
