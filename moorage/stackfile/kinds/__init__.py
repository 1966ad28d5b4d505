"""The model of each kind of resource."""

from typing import Annotated, get_args

from pydantic import Field

from moorage.stackfile.kinds.autoscaler import Autoscaler
from moorage.stackfile.kinds.aws.eks_cluster import EksCluster
from moorage.stackfile.kinds.aws.eks_node_group import NodeGroup
from moorage.stackfile.kinds.aws.sagemaker_endpoint import Endpoint
from moorage.stackfile.kinds.aws.sagemaker_scaling import Scaling
from moorage.stackfile.kinds.gcp.base import Address, ServiceAccount
from moorage.stackfile.kinds.gcp.gke_cluster import Cluster
from moorage.stackfile.kinds.gcp.gke_node_pool import NodePool
from moorage.stackfile.kinds.kubernetes import Manifest
from moorage.stackfile.resource import Resource

_Models = (
    ServiceAccount
    | Address
    | Cluster
    | NodePool
    | EksCluster
    | NodeGroup
    | Endpoint
    | Scaling
    | Manifest
    | Autoscaler
)
AnyResource = Annotated[_Models, Field(discriminator="kind")]

MODELS: dict[str, type[Resource]] = {
    get_args(model.model_fields["kind"].annotation)[0]: model for model in get_args(_Models)
}
