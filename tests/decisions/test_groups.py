from moorage.decisions.groups import (
    descendants,
    movable_groups,
    regions_to_skip,
    regions_within_limit,
)
from moorage.model.graph import PlacementPolicy, ResourceNode
from moorage.model.location import Location
from moorage.model.messages import ObservedState
from moorage.model.plan import Step
from moorage.model.resource import Observation, ResourceRef
from tests.support.tables import table

REGIONS = ["east", "west", "north"]
FOUND = Observation(ref=ResourceRef(kind="k", name="n", location=Location()), phase="ready")


def node(key, *needs, parent=None, **fields):
    needs = [*filter(None, [parent]), *needs]
    return ResourceNode(key=key, kind="k", spec={}, timeout=1, needs=needs, parent=parent, **fields)


def cluster(key="main", regions=REGIONS, **policy):
    return node(key, regions=regions, placement=PlacementPolicy(**policy))


def pool(key="gpus", *needs, parent="main", gpus=(4,), regions=None, **policy):
    placement = PlacementPolicy(**policy)
    return node(key, *needs, parent=parent, gpus=gpus, regions=regions, placement=placement)


def manifest(key, *needs):
    return node(key, *needs, parent="main")


def by_key(nodes):
    return {each.key: each for each in nodes}


def groups_of(nodes, action="create", **found):
    steps = {each.key: Step(key=each.key, kind="k", action=action) for each in nodes}
    states = {each.key: found.get(each.key, ObservedState()) for each in nodes}
    return movable_groups(by_key(nodes), steps, states)


@table(
    "keys, found",
    {
        "direct and indirect, in the graph's order": (["a"], ["c", "d", "e"]),
        "of several keys, each once": (["b", "c"], ["d", "e"]),
        "a key that depends on another": (["c", "d"], ["d", "e"]),
        "of a leaf": (["e"], []),
        "of no keys": ([], []),
    },
)
def test_descendants(keys, found):
    nodes = [node("a"), node("b"), node("c", "a"), node("d", "b", "c"), node("e", "d")]

    assert descendants(by_key(nodes), *keys) == found


@table(
    "action, found, moves",
    {
        "new": ("create", {}, True),
        "begun by an earlier run": ("wait", {"main": ObservedState(resumable=[FOUND.ref])}, True),
        "from an earlier run": ("none", {"main": ObservedState(current=FOUND)}, False),
        "from an earlier run, and busy": ("wait", {"main": ObservedState(current=FOUND)}, False),
        "being replaced": ("replace", {"main": ObservedState(current=FOUND)}, False),
        "unreadable": ("unknown", {}, False),
        "left by an unfinished move": (
            "none",
            {"main": ObservedState(current=FOUND, movable=True)},
            True,
        ),
        "left by an unfinished move, with a pool that works": (
            "none",
            {
                "main": ObservedState(current=FOUND, movable=True),
                "gpus": ObservedState(current=FOUND),
            },
            False,
        ),
    },
)
def test_only_a_new_and_empty_cluster_moves(action, found, moves):
    assert bool(groups_of([cluster(), pool()], action, **found)) is moves


@table(
    "nodes, members",
    {
        "a cluster and its pools": ([cluster(), pool("a"), pool("b")], [["main", "a", "b"]]),
        "a cluster alone": ([cluster()], []),
        "no pool has GPUs": ([cluster(), pool("cpus", gpus=[])], []),
        "a pool without GPUs goes along": (
            [cluster(), pool("cpus", gpus=[]), pool()],
            [["main", "cpus", "gpus"]],
        ),
        "a device plugin goes along": (
            [cluster(), manifest("plugin"), pool()],
            [["main", "plugin", "gpus"]],
        ),
        "workloads that wait for a pool come later": (
            [cluster(), pool(), manifest("job", "gpus"), manifest("report", "job")],
            [["main", "gpus"]],
        ),
        "a pool that waits for a pool goes along": (
            [cluster(), pool("a"), pool("b", "a")],
            [["main", "a", "b"]],
        ),
        "what is not in the cluster stays out": (
            [cluster(), node("role", "main"), pool("gpus", "role")],
            [["main", "gpus"]],
        ),
        "a pool that waits for a later workload would deadlock": (
            [cluster(), pool("a"), manifest("job", "a"), pool("b", "job")],
            [],
        ),
        "a pool that waits for a member through an outsider would deadlock": (
            [cluster(), manifest("plugin"), node("role", "plugin"), pool("gpus", "role")],
            [],
        ),
        "each cluster has its own": (
            [cluster(), cluster("other"), pool("a"), pool("b", parent="other")],
            [["main", "a"], ["other", "b"]],
        ),
    },
)
def test_members(nodes, members):
    assert [group.members for group in groups_of(nodes)] == members


@table(
    "of_cluster, of_pools, regions",
    {
        "a pool that can go anywhere": (REGIONS, [None], [REGIONS]),
        "in the cluster's order": (REGIONS, [["north", "east"]], [["east", "north"]]),
        "where every pool has a candidate": (REGIONS, [REGIONS[:2], REGIONS[1:]], [["west"]]),
        "not where the cluster cannot be": (REGIONS, [["south", "west"]], [["west"]]),
        "each region once": (["east", "west", "east"], [None], [["east", "west"]]),
        "no region in common": (REGIONS, [["east"], ["west"]], []),
        "two zones of one region": (["east", "east"], [None], []),
        "a cluster with no regions": (None, [None], []),
    },
)
def test_regions(of_cluster, of_pools, regions):
    pools = [pool(f"pool{n}", regions=each) for n, each in enumerate(of_pools)]

    assert [group.regions for group in groups_of([cluster(regions=of_cluster), *pools])] == regions


@table("of_cluster, of_pool", {"the cluster's": (600, 60), "a pool's": (60, 600)})
def test_a_group_races_as_its_cluster_does_and_takes_the_longest_wait(of_cluster, of_pool):
    nodes = [cluster(race=2, patience=30, wait=of_cluster), pool(race=3, patience=5, wait=of_pool)]

    [group] = groups_of(nodes)

    assert group.policy == PlacementPolicy(race=2, patience=30, wait=600)


@table(
    "allowances, regions",
    {
        "no limit": ({}, None),
        "a limit on what has no GPUs": ({"plugin": 0}, None),
        "room for more than `race`": ({"a": 80, "b": 80}, 3),
        "the largest candidate counts": ({"a": 23, "b": 80}, 2),
        "the tightest pool decides": ({"a": 80, "b": 2, "plugin": 0}, 1),
        "room only for a smaller candidate": ({"a": 4, "b": 80}, 1),
    },
)
def test_no_more_regions_race_than_fit_the_gpu_limit(allowances, regions):
    nodes = [cluster(race=3), manifest("plugin"), pool("a", gpus=[4, 8]), pool("b", gpus=[2])]
    [group] = groups_of(nodes)

    assert regions_within_limit(group, by_key(nodes), allowances) == regions


@table(
    "policy, allowance, regions",
    {
        "a `race` above the number of regions": ({"race": 5}, 80, 3),
        "patience, with room for every region": ({"patience": 60}, 12, 3),
        "patience, with room for fewer": ({"patience": 60}, 11, 1),
    },
)
def test_the_limit_is_shared_by_the_regions_that_can_run_at_once(policy, allowance, regions):
    nodes = [cluster(**policy), pool()]
    [group] = groups_of(nodes)

    assert regions_within_limit(group, by_key(nodes), {"gpus": allowance}) == regions


def test_a_refused_region_is_skipped_unless_it_has_a_cluster_or_no_other_is_left():
    [group] = groups_of([cluster(), pool()])

    assert regions_to_skip(group, ["north", "east", "elsewhere"], begun=[]) == ["east", "north"]
    assert regions_to_skip(group, REGIONS, begun=["west"]) == ["east", "north"]
    assert regions_to_skip(group, REGIONS, begun=[]) == []
