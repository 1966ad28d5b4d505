"""Which of a key's pools stays, where a move may go, and what allows the delete, as rows."""

import pytest

from moorage.decisions.destruction import Handover, authorize
from moorage.decisions.moves import destinations, line_up, obstacle
from moorage.model.candidate import Candidate
from moorage.model.errors import ErrorInfo, error_info
from moorage.model.graph import KeepPolicy, ResourceNode
from moorage.model.location import Location
from moorage.model.offering import Offering
from moorage.model.resource import Change, Observation, Ownership, ResourceRef

STATES = {
    "whole": {"phase": "ready", "running": 2},
    "lacking": {"phase": "pending", "running": 1, "error": error_info("stockout", "none left")},
    "restarting": {"phase": "pending", "running": 1},
    "grown": {"phase": "ready", "running": 5, "size": 5},
    "emptied": {"phase": "ready", "running": 0, "size": 0},
    "edited": {"phase": "ready", "running": 2, "changes": [Change(field="labels.team")]},
}


def seen(name, state, **labels):
    ownership = Ownership(stack="t", key="gpus", generation=1 if name == "old" else 2, **labels)
    ref = ResourceRef(kind="gke.node_pool", name=name, location=Location(), ownership=ownership)
    return Observation(ref=ref, delivered=True, **{"size": 2, **STATES[state]})


def parts(old, new, move, *, step=None, recorded="old", given_up=False, returns=True, **node):
    policy = KeepPolicy(return_after=7200 if returns else None)
    node = ResourceNode(key="gpus", kind="gke.node_pool", spec={}, timeout=1, keep=policy, **node)
    pools = {"old": seen("old", old), "new": seen("new", new, move=move)}
    ranked = sorted(pools.values(), key=lambda each: each.ref.name != (recorded or "new"))
    lineup = line_up(
        node,
        ranked,
        step,
        recorded=[pools[recorded].ref.address] if recorded else [],
        given_up=[pools["new"].ref.address] if given_up else [],
    )
    going = "".join(each.ref.name for each in lineup.moved_from)
    return lineup.current.ref.name, lineup.trial is not None, going


ON_TRIAL, TAKES_OVER, DROPPED = ("old", True, ""), ("new", False, "old"), ("old", False, "new")


@pytest.mark.parametrize(
    ("old", "new", "move", "given", "expected"),
    [
        ("lacking", "whole", "heal", {}, TAKES_OVER),
        ("whole", "whole", "heal", {}, TAKES_OVER),
        ("whole", "whole", "heal", {"recorded": None}, TAKES_OVER),
        ("whole", "lacking", "heal", {"recorded": "new"}, DROPPED),
        ("whole", "restarting", "heal", {"recorded": "new"}, TAKES_OVER),
        ("lacking", "lacking", "heal", {"recorded": "new"}, TAKES_OVER),
        ("whole", "whole", "return", {}, ON_TRIAL),
        ("whole", "whole", "return", {"recorded": None}, ON_TRIAL),
        ("restarting", "whole", "return", {}, ON_TRIAL),
        ("lacking", "whole", "return", {}, TAKES_OVER),
        ("whole", "whole", "return", {"step": "take_over"}, TAKES_OVER),
        ("whole", "whole", "return", {"recorded": "new"}, TAKES_OVER),
        ("whole", "restarting", "return", {"step": "take_over"}, DROPPED),
        ("whole", "whole", "return", {"step": "drop_trial"}, DROPPED),
        ("whole", "whole", "return", {"given_up": True}, DROPPED),
        ("whole", "whole", "return", {"returns": False}, DROPPED),
        ("whole", "whole", "return", {"protect": True}, DROPPED),
        ("edited", "edited", "return", {}, DROPPED),
        ("grown", "whole", "heal", {}, DROPPED),
        ("grown", "whole", "return", {"step": "take_over"}, DROPPED),
        ("grown", "whole", "heal", {"recorded": "new"}, TAKES_OVER),
        # What is left in these needs approval.
        ("whole", "whole", None, {}, ("old", False, "")),
        ("lacking", "whole", None, {"step": "take_over"}, ("old", False, "")),
        ("whole", "whole", "heal", {"recorded": "new", "protect": True}, ("new", False, "")),
    ],
)
def test_the_parts_that_two_pools_play(old, new, move, given, expected):
    assert parts(old, new, move, **given) == expected


@pytest.mark.parametrize(
    ("old", "labels", "successor", "is_allowed"),
    [
        ("lacking", {}, "whole", True),
        ("whole", {}, "whole", True),
        ("whole", {"protect": True}, "whole", False),
        ("grown", {}, "whole", False),
        ("lacking", {}, "lacking", False),
        ("lacking", {}, "emptied", False),
        ("whole", {}, None, False),
    ],
)
def test_a_pool_is_deleted_by_policy_only_beside_one_that_is_as_large(
    old, labels, successor, is_allowed
):
    grounds = Handover(successor and seen("new", successor))

    ruling = authorize(seen("old", old, **labels), None, [grounds])

    assert ruling == "policy" if is_allowed else isinstance(ruling, ErrorInfo)


@pytest.mark.parametrize(("newer", "may_move"), [("whole", False), ("lacking", True)])
def test_no_third_pool_is_made_while_the_second_has_its_machines(newer, may_move):
    node = ResourceNode(key="gpus", kind="gke.node_pool", spec={}, timeout=1, keep=KeepPolicy())
    pools = [seen("old", "lacking"), seen("new", newer, move="heal")]

    cause = obstacle(node, pools[0], pools, name_taken=False, by_a_timer=True)

    assert (cause == "") == may_move


def candidate(name):
    capacity, zone = name.split()
    return Candidate(capacity=capacity, zones=(zone,))


NAMES = ["spot a", "spot b", "on-demand a", "on-demand b"]
OFFERINGS = [
    Offering(
        ref=ResourceRef(kind="k", name=name, location=Location(), candidate=candidate(name)),
        rank=rank,
        tier=name.split()[0],
    )
    for rank, name in enumerate(NAMES)
]


@pytest.mark.parametrize(
    ("current", "reason", "expected"),
    [
        ("spot b", "heal", ["spot a", "on-demand a", "on-demand b"]),
        ("spot b", "return", []),
        ("on-demand b", "return", ["spot a", "spot b"]),
        ("spot c", "heal", NAMES),
        ("spot c", "return", []),
    ],
)
def test_where_a_move_may_go(current, reason, expected):
    found = destinations(OFFERINGS, candidate(current), reason)

    assert [each.ref.name for each in found] == expected
