"""Slips in regions and EC2 instance types.

AWS adds both faster than the SDK is upgraded, so a name is an error only if it cannot be real.
"""

import re
from collections.abc import Iterator
from functools import cache

from moorage.activities.providers.aws.models import LOADER
from moorage.activities.providers.aws.schema import shape
from moorage.model.references import REFERENCE
from moorage.stackfile.kinds.aws.eks_node_group import NodeGroup
from moorage.stackfile.problems import Path, Problem
from moorage.stackfile.suggestions import did_you_mean

_TYPE = re.compile(r"[^.]+\.(nano|micro|small|medium|large|\d*xlarge|metal(-\d+xl)?)")
_REGION = re.compile(r"[a-z]{2,4}(?:-[a-z]+)*-([a-z]+)-\d+")
_COMPASS = re.compile(r"central|(north|south)?(east|west)|north|south")


@cache
def _types() -> tuple[str, ...]:
    return tuple(shape("ec2", "InstanceType").enum)


@cache
def _regions() -> tuple[str, ...]:
    partitions = LOADER.load_data("partitions")["partitions"]
    return tuple(region for each in partitions for region in each["regions"])


def is_known_type(instance_type: str) -> bool:
    if instance_type.startswith("ml."):
        return instance_type in shape("sagemaker", "ProductionVariantInstanceType").enum
    return instance_type in _types()


def nearest_type(instance_type: str) -> str | None:
    family = instance_type.partition(".")[0]
    siblings = [each for each in _types() if each.startswith(f"{family}.")]
    return did_you_mean(instance_type, siblings) or did_you_mean(instance_type, _types())


def instance_type_typos(spec: NodeGroup) -> Iterator[Problem]:
    """A slip beside a type that may be real is a warning, as the group can still be placed."""
    written = [
        (("candidates", index, "instance_types", place), each)
        for index, entry in enumerate(spec.candidates)
        for place, each in enumerate(entry.instance_types)
    ]
    placeable = any(_TYPE.fullmatch(each) or REFERENCE.search(each) for _, each in written)
    for path, each in written:
        if REFERENCE.search(each) or is_known_type(each):
            continue
        if _TYPE.fullmatch(each):
            message = f"the AWS SDK does not know the instance type `{each}`"
        else:
            message = f"`{each}` is not an instance type"
        yield Problem(path, message, nearest_type(each), "warning" if placeable else "error")


def region_typos(path: Path, region: str) -> Iterator[Problem]:
    """The models refuse what does not even have a region's form."""
    if region in _regions() or not (form := _REGION.fullmatch(region)):
        return
    # Swapped letters leave `us-esat-1` as near to the west as to the east.
    anagrams = [each for each in _regions() if sorted(each) == sorted(region)]
    advice = did_you_mean(region, anagrams or _regions())
    if _COMPASS.fullmatch(form[1]):
        yield Problem(path, f"the AWS SDK does not know the region `{region}`", advice, "warning")
    else:
        yield Problem(path, f"`{region}` is not an AWS region", advice)
