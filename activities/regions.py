"""Preflight for region failover: the regions in which a new cluster would be of no use."""

from temporalio import activity

from moorage.activities.planning.checks import Checker
from moorage.activities.support.context import context
from moorage.model.checks import RefusedRegions
from moorage.model.graph import StackGraph


@activity.defn
async def check_regions(group: StackGraph) -> RefusedRegions:
    """The graph holds only the cluster and its pools, as each round stores it in the history."""
    pools = [key for key, node in group.nodes.items() if node.gpus]
    return await Checker(context().registry, group, pools).refused_regions()
