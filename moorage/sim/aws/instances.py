"""What the name of a SageMaker instance type says about it."""

import re

from botocore.model import StringShape

from moorage.sim.aws.shapes import service_model

_LOCAL_DISKS = re.compile(r"ml\.([a-z]+\d[a-z]*d|g[5-9]|p[5-9]|trn|dl1)")
_GPUS = (
    (r"p2\.16xlarge", 16),
    (r"p2\.8xlarge|p3\.16xlarge|p4de?\.24xlarge|[gp].*\.48xlarge", 8),
    (r"g7e?\.12xlarge", 2),
    (r"p3\.8xlarge|p6e.*|g.*\.(12|24)xlarge", 4),
    (r"[gp].*", 1),
)


def instance_types() -> list[str]:
    shape = service_model("sagemaker").shape_for("ProductionVariantInstanceType")
    assert isinstance(shape, StringShape)
    return shape.enum


def gpus(instance_type: str) -> int:
    name = instance_type.removeprefix("ml.")
    return next((count for pattern, count in _GPUS if re.fullmatch(pattern, name)), 0)


def has_local_disks(instance_type: str) -> bool:
    return bool(_LOCAL_DISKS.match(instance_type))


def is_burstable(instance_type: str) -> bool:
    return bool(re.match(r"ml\.t\d", instance_type))
