"""Stacks that prefer spot, on either cloud, and what the ledger says of their pools."""

from tests.support.eks import G6, eks_cluster, location, node_group, subnets
from tests.support.stacks import ZONES, cluster, pool, stack
from tests.support.waiting import until

CLOUDS = ["gke", "eks"]
NO_SPOT = [{"capacity": "spot"}]
NO_GPUS = [{"type": "nvidia-l4"}, {"type": G6}]


def spot_stack(cloud="gke", top=None, **fields):
    capacity = {"capacity": ["spot", "on-demand"]}
    fields = {"nodes": 2, "keep": {"heal": "0s"}} | fields
    if cloud == "gke":
        candidates = [{"gpu": "nvidia-l4", "zones": ZONES[:1], **capacity}]
        return stack(top=top, main=cluster(), gpus=pool(candidates=candidates, **fields))
    main = eks_cluster(locations=[location()])
    candidates = [{"instance_types": [G6], "subnets": subnets("a"), **capacity}]
    return stack(top=top, main=main, gpus=node_group(candidates=candidates, **fields))


def lose_spot(world, count=None, stock=NO_SPOT):
    world.set(stock=stock)
    assert world.sim.interrupt(count=count)


def pools(world):
    """Each live pool's capacity type and running machines, oldest first."""
    return [
        (capacity_of(each), each.machines) for each in world.ledger.live() if "-gpus-" in each.name
    ]


def capacity_of(resource):
    is_spot = (
        resource.body.get("config", {}).get("spot") or resource.body.get("capacityType") == "SPOT"
    )
    return "spot" if is_spot else "on-demand"


async def settled(world, *wanted):
    """The report, once just these pools are left and no run is under way."""
    await until(lambda: pools(world) == list(wanted))
    await until(lambda: is_idle(world))
    return await world.cleaned("t")


async def is_idle(world):
    return not await world.stacks.runs("t")


def reasons(report):
    return [(m.reason, m.before.get("capacity"), m.after.get("capacity")) for m in report.moves]
