"""A shrink drains and removes just the nodes that it chose."""

import asyncio

import pytest

from tests.safety.draining.support import (
    EKS,
    GKE,
    both,
    slow,
    warnings,
)
from tests.support.eks import G6
from tests.support.stacks import ZONES, cluster, stack
from tests.support.world import actions


@pytest.mark.parametrize("cloud", [GKE, pytest.param(EKS, marks=slow)], ids=["gke", "eks"])
async def test_a_shrink_removes_just_the_emptiest_nodes(linked, site, cloud):
    await linked.ready(cloud.stack(nodes=5))
    nodes = await site.joined(5)
    hosts = {"a": 0, "b": 0, "c": 2, "d": 3, "e": 3}
    await asyncio.gather(*(site.pod(name, nodes[index]) for name, index in hosts.items()))
    at_removal = []
    linked.sim.before(cloud.remove, lambda _: at_removal.extend(site.pods()))

    report = await linked.ready(cloud.stack(nodes=2), yes=True)

    assert await site.joined(2) == [nodes[0], nodes[3]]
    assert at_removal == ["a", "b", "d", "e"]
    assert (linked.ledger.gpus, site.cordoned(), warnings(report)) == (2, [], "")
    assert actions(await linked.plan(cloud.stack(nodes=2))) == {}


@slow
@both
async def test_a_shrink_first_gives_up_the_machines_that_do_not_run(linked, site, cloud):
    await linked.ready(cloud.stack(nodes=3))
    linked.set(stock=[{"type": {GKE.kind: "nvidia-l4", EKS.kind: G6}[cloud.kind], "count": 3}])
    (name,) = (each.name for each in linked.ledger.live(cloud.kind) if "gpus" in each.name)
    (linked.sim.gcp if cloud is GKE else linked.sim.aws).autoscale(name, 5)
    first, _, last = await site.joined(3)
    await asyncio.gather(site.guarded("a", first), site.guarded("b", last))

    blocked = await linked.up(cloud.stack(nodes=1, timeout="3s"), yes=True)
    assert "a-budget" in blocked.resources["gpus"].error.message  # And not the stockout.
    await linked.ready(cloud.stack(nodes=2), yes=True)

    assert (await site.joined(2), sorted(site.pods())) == ([first, last], ["a", "b"])


@slow
@both
async def test_a_growth_that_half_fills_is_taken_back_from_the_empty_node(linked, site, cloud):
    await linked.ready(cloud.stack(nodes=2))
    linked.set(stock=[{"type": {GKE.kind: "nvidia-l4", EKS.kind: G6}[cloud.kind], "count": 3}])
    old = await site.joined(2)
    await asyncio.gather(site.guarded("a", old[0]), site.guarded("b", old[1]))

    report = await linked.up(cloud.stack(nodes=4))

    assert report.outcome == "no_capacity"
    assert [(each.action, each.authority) for each in report.destroyed] == [
        ("nodes: 3 to 2", "never_delivered")
    ]
    assert (await site.joined(2), sorted(site.pods())) == (old, ["a", "b"])


@slow
async def test_the_system_pool_shrinks_evenly_over_its_zones(linked, site):
    def sized(nodes):
        system = {"nodes": nodes, "api": {"locations": ZONES[:2]}}
        return stack(main=cluster(locations=["us-central1"], system_pool=system))

    await linked.ready(sized(4))
    await site.joined(4, "")
    full, half = (sorted(site.nodes(f"topology.kubernetes.io/zone={z}")) for z in ZONES[:2])
    hosts = {"a": full[0], "b": full[1], "c": full[1], "d": half[0]}
    await asyncio.gather(*(site.pod(name, node) for name, node in hosts.items()))

    await linked.ready(sized(2), yes=True)

    assert await site.joined(2, "") == sorted([full[1], half[0]])
    assert sorted(site.pods()) == ["b", "c", "d"]
