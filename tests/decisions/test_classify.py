"""Which of two clusters stands for its key, when a run that made both has lost its record."""

import pytest

from moorage.decisions.classify import Evidence, select_current
from moorage.model.graph import ResourceNode
from moorage.model.location import Location
from moorage.model.resource import Observation, Ownership, ResourceRef

NODE = ResourceNode(key="main", kind="eks.cluster", spec={}, timeout=60)
GROUPS = {
    "whole": {"phase": "ready", "delivered": True, "running": 2},
    "failed, yet running": {"phase": "failed", "running": 1},
    "on its way": {"phase": "pending"},
    "failed": {"phase": "failed"},
}


def cluster(region, delivered_at):
    ownership = Ownership(stack="t", key="main")
    ref = ResourceRef(
        kind=NODE.kind, name="c", location=Location(region=region), ownership=ownership
    )
    return Observation(ref=ref, phase="ready", delivered=True, delivered_at=delivered_at)


def group(region, state):
    location = Location(region=region, cluster="c")
    ref = ResourceRef(kind="eks.node_group", name="g", location=location, gpus=2)
    return Observation(ref=ref, size=2, **GROUPS[state])


@pytest.mark.parametrize(
    ("in_first", "in_second", "current"),
    [
        ("failed", "failed", "first"),
        ("failed", "on its way", "second"),
        ("failed", "failed, yet running", "second"),
        ("on its way", "failed, yet running", "second"),
        ("failed, yet running", "whole", "second"),
        ("whole", "failed, yet running", "first"),
    ],
)
def test_the_cluster_whose_gpus_run_is_the_current_one(in_first, in_second, current):
    clusters = [cluster("first", 1), cluster("second", 2)]
    children = [group("first", in_first), group("second", in_second)]

    chosen = select_current(NODE, Evidence("t", clusters, children=children))

    assert chosen.ref.location.region == current
