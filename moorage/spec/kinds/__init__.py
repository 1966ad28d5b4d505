"""The model of each kind of resource."""

from typing import Annotated, get_args

from pydantic import Field

from moorage.spec.kinds.autoscaler import Autoscaler
from moorage.spec.kinds.eks_cluster import EksCluster
from moorage.spec.kinds.eks_node_group import NodeGroup
from moorage.spec.kinds.gcp import Address, ServiceAccount
from moorage.spec.kinds.gke_cluster import Cluster
from moorage.spec.kinds.gke_node_pool import NodePool
from moorage.spec.kinds.kubernetes import Manifest
from moorage.spec.kinds.sagemaker_endpoint import Endpoint
from moorage.spec.kinds.sagemaker_scaling import Scaling
from moorage.spec.resource import Resource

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
