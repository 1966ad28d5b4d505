"""A node group in EKS's spelling, and its candidate read back from that."""

from collections.abc import Iterable

from moorage.activities.providers.aws.ec2.asg_index import DISCOVERY_PREFIX
from moorage.activities.providers.base import DesiredResource
from moorage.activities.providers.node_pools import TAINT_EFFECTS, Hold
from moorage.model.base import Json
from moorage.model.candidate import Candidate, CapacityType
from moorage.model.resource import LABEL_PREFIX
from moorage.stackfile.kinds.aws.eks_node_group import (
    GroupCandidate,
    NodeGroup,
    ami_type,
    gpus_per_node,
)
from moorage.stackfile.kinds.aws.instances import Instance
from moorage.stackfile.kinds.nodes import Autoscaling
from moorage.stackfile.merging import merged

ACCELERATOR_LABEL = "k8s.amazonaws.com/accelerator"
"""This label makes cluster-autoscaler wait for a new node's GPUs to appear."""
TEMPLATE_PREFIX = f"{DISCOVERY_PREFIX}node-template/"
_GPU_DISK_GB = 100
"""EKS's default of 20 GB cannot hold a CUDA image."""
_LONGEST_TAG_KEY = 128


def candidate_of(types: list[str], zones: Iterable[str], capacity: str) -> Candidate:
    count = gpus_per_node(types)
    models = dict.fromkeys(filter(None, (Instance.of(each).gpu for each in types)))
    return Candidate(
        instance_types=tuple(types),
        gpu=",".join(models) if count else "",
        count=count,
        zones=tuple(sorted(set(zones))),
        capacity=CapacityType(capacity),
    )


def capacity_of(live: Json) -> str:
    return str(live.get("capacityType", "ON_DEMAND")).lower().replace("_", "-")


def scaling_config(bounds: Autoscaling | None, size: int) -> Json:
    least, most = (bounds.min, bounds.max) if bounds else (size, max(size, 1))
    return {"minSize": least, "maxSize": most, "desiredSize": size}


def held_bounds(hold: Hold) -> Autoscaling | None:
    bounds, least = hold.spec.autoscaling, hold.minimum
    return bounds.model_copy(update={"min": least}) if bounds and least is not None else bounds


def node_labels(desired: DesiredResource[NodeGroup]) -> dict[str, str]:
    """The spec's labels plus the stack and key, so that selectors work whichever candidate wins."""
    ours = {f"{LABEL_PREFIX}stack": desired.stack, f"{LABEL_PREFIX}key": desired.key}
    return desired.spec.labels | ours


def taints(spec: NodeGroup) -> list[Json]:
    return [
        merged(
            {"key": taint.key, "value": taint.value or None, "effect": TAINT_EFFECTS[taint.effect]}
        )
        for taint in spec.taints
    ]


def discovery_tags(desired: DesiredResource[NodeGroup], live: Json) -> dict[str, str]:
    """What cluster-autoscaler needs on the Auto Scaling group to find it, and to grow it from 0."""
    template = {f"label/{key}": value for key, value in node_labels(desired).items()}
    template |= {f"taint/{t.key}": f"{t.value}:{t.effect}" for t in desired.spec.taints}
    if gpus := min((Instance.of(each).gpus for each in live.get("instanceTypes", [])), default=0):
        template["resources/nvidia.com/gpu"] = str(gpus)
    tags = {f"{DISCOVERY_PREFIX}enabled": "true", DISCOVERY_PREFIX + live["clusterName"]: "owned"}
    tags |= {TEMPLATE_PREFIX + key: value for key, value in template.items()}
    return {key: value for key, value in tags.items() if len(key) <= _LONGEST_TAG_KEY}


def node_group_request(
    desired: DesiredResource[NodeGroup], entry: GroupCandidate, candidate: Candidate
) -> Json:
    spec, types = desired.spec, list(candidate.instance_types)
    api, gpu = merged(spec.api, entry.api), candidate.gpu.split(",")[0]
    defaults = {
        "amiType": ami_type(types[0]),
        "diskSize": _GPU_DISK_GB if gpu and "launchTemplate" not in api else None,
        "labels": {ACCELERATOR_LABEL: gpu or None},
    }
    modelled = {
        "nodeRole": spec.role,
        "instanceTypes": types,
        "capacityType": candidate.capacity_name.upper().replace("-", "_"),
        "scalingConfig": scaling_config(held_bounds(Hold(spec, {})), spec.size),
        "diskSize": spec.disk.size_gb,
        "labels": node_labels(desired),
        "taints": taints(spec),
    }
    return merged(defaults, api, modelled)
