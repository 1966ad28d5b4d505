"""Whatever lowers a count of running machines asks first."""

import pytest

from tests.support.stacks import cluster, endpoint, pool, scaling, stack
from tests.support.waiting import until

pytestmark = pytest.mark.slow

CHAT = endpoint(instances=4)


def autoscaler(most):
    return {"kind": "autoscaler", "endpoint": "chat", "target": 10, "max": most, "interval": "0.3s"}


@pytest.mark.parametrize(
    ("before", "after"),
    [({}, scaling(max=1)), ({}, autoscaler(1)), ({"load": autoscaler(8)}, autoscaler(1))],
    ids=["new scaling", "new autoscaler", "lower max"],
)
async def test_a_maximum_below_the_running_count_needs_approval(home, sim, before, after):
    home.give("up", stack(chat=CHAT, **before))

    held = home.give("up", stack(chat=CHAT, load=after), status=4)
    shown = [(c["field"], c["before"], c["after"]) for c in held["plan"]["steps"][1]["changes"]]
    assert ("instances", 4, 1) in shown
    assert sim.ledger.gpus == 4

    [entry] = home.give("approve", "t")["destroyed"]
    assert (entry["action"], entry["authority"]) == ("instances: 4 to 1", "approval")
    home.start("serve")
    await until(lambda: sim.ledger.gpus == 1)


def test_a_maximum_needs_none_if_it_shrinks_nothing_now_or_on_a_schedule(home, sim):
    home.give("up", stack(chat=CHAT))
    night = {"name": "night", "when": "cron(0 22 * * ? *)", "max": 1}

    home.give("up", stack(chat=CHAT, load=scaling(max=4)))
    home.give("up", stack(chat=CHAT, load=scaling(max=4, schedules=[night])), status=4)

    assert sim.ledger.gpus == 4


def test_protect_blocks_a_shrink_until_it_is_lifted(home, sim):
    home.give("up", stack(main=cluster(), gpus=pool(nodes=2, protect=True)))

    report = home.give("up", stack(main=cluster(), gpus=pool(protect=True)), "--yes", status=1)
    assert "is protected" in report["resources"]["gpus"]["error"]["message"]
    assert sim.ledger.gpus == 2

    home.give("up", stack(main=cluster(), gpus=pool(protect=False)), "--yes")
    assert sim.ledger.gpus == 1


def test_protect_blocks_a_gke_maximum_below_the_running_count(home):
    def gpus(most, protect):
        sized = pool(nodes=most, autoscaling={"max": most}, protect=protect)
        return stack(main=cluster(), gpus=sized)

    home.give("up", gpus(2, protect=True))

    report = home.give("up", gpus(1, protect=True), "--yes", status=1)
    assert "is protected" in report["resources"]["gpus"]["error"]["message"]

    [entry] = home.give("up", gpus(1, protect=False), "--yes")["destroyed"]
    assert (entry["action"], entry["authority"]) == ("autoscaling.nodes: 2 to 1", "approval")
