"""The labels in the cloud outrank a home's record, as another home may have run since."""

import json
import time

import pytest

from moorage.sim import Scenario
from tests.support.by_hand import aws, google
from tests.support.homes import deletes, running
from tests.support.stacks import ZONES, address, cluster, endpoint, pool, stack
from tests.support.waiting import until

pytestmark = pytest.mark.slow

SHARED = {"name": "shared", "location": ZONES[0]}


def names(sim):
    return sorted(each.name for each in sim.ledger.live())


async def expired(report):
    await until(lambda: time.time() > report["expires"])


@pytest.mark.parametrize("prod_ttl", [{}, {"ttl": "8h"}])
async def test_reap_tells_stacks_of_one_name_apart_by_project(home, another_home, sim, prod_ttl):
    dev = stack("t", {"project": "dev-project", "ttl": "3s"}, dev=address())
    report = another_home().give("up", dev)
    home.give("up", stack("t", {"project": "prod-project", **prod_ttl}, prod=address()))
    before = home.give("status", "t")
    await expired(report)

    result = home.run("reap", "--project", "dev-project", "--project", "prod-project", "--yes")

    assert (result.returncode, names(sim)) == (0, ["t-prod"]), result.stdout
    assert home.give("status", "t") | {"age": 0} == before | {"age": 0}


async def test_a_ttl_removed_from_another_home_does_not_fire(home, another_home, sim):
    report = home.give("up", stack("t", {"ttl": "3s"}, chat=endpoint()))
    another_home().give("up", stack(chat=endpoint()))
    await expired(report)

    home.start("serve")
    await until(lambda: not home.give("status", "t")["timers"])

    assert (running(sim), deletes(sim)) == ({"t-chat": 1}, [])


async def test_a_stack_whose_labels_disagree_about_expiry_is_kept_whole(home, sim):
    report = home.give("up", stack("t", {"ttl": "3s"}, a=endpoint(), b=endpoint()))
    sagemaker = aws(sim, "sagemaker")
    arn = sagemaker.describe_endpoint(EndpointName="t-b")["EndpointArn"]
    sagemaker.delete_tags(ResourceArn=arn, TagKeys=["moorage-expires"])
    await expired(report)

    result = home.run("reap", "--region", "us-east-1", "--yes")

    assert (result.returncode, sim.ledger.gpus) == (1, 2)
    assert "`t-b` has no expiry" in " ".join(result.stdout.split())


async def test_release_goes_before_an_overdue_ttl(home, sim):
    await expired(home.give("up", stack("t", {"ttl": "3s"}, chat=endpoint(), ip=address())))
    home.give("status", "t")  # The timer fires, and its deletion waits for a worker.

    home.give("release", "t", "chat")
    home.run("reap", "--project", "demo-project", "--region", "us-east-1", "--yes")

    assert (running(sim), sim.ledger.live("gcp.address")) == ({"t-chat": 1}, [])


async def test_a_ttl_does_not_take_a_released_pool_with_its_cluster(home, sim):
    report = home.give("up", stack("t", {"ttl": "3s"}, main=cluster(), gpus=pool(), ip=address()))
    home.give("release", "t", "gpus")
    await expired(report)

    result = home.run("reap", "--project", "demo-project", "--yes")

    assert (result.returncode, sim.ledger.gpus, sim.ledger.live("gcp.address")) == (1, 1, [])


def test_an_approval_does_not_cover_a_pool_that_was_added_since(home, sim):
    home.give("up", stack(main=cluster(), ip=address()))
    home.give("plan", stack(ip=address()), "--out", "plan.json")
    theirs = {"nodePool": {"name": "theirs", "initialNodeCount": 1}}
    google(sim, "POST", f"locations/{ZONES[0]}/clusters/t-main/nodePools", theirs)
    sim.skip(5)

    assert home.run("up", "--plan", "plan.json").returncode == 4
    assert "theirs" in names(sim)


async def test_a_replaced_cluster_is_kept_for_a_pool_that_came_during_the_wait(home, sim):
    home.give("up", stack(main=cluster()))
    sim.scenario.durations.cluster = 3600
    moved = home.write(stack(main=cluster(locations=[ZONES[1]])))
    up = home.start("up", moved, "--yes", "--replace", "main", "--json")
    await until(lambda: len(sim.ledger.live("gke.cluster")) == 2)
    theirs = {"nodePool": {"name": "theirs", "initialNodeCount": 1}}
    google(sim, "POST", f"locations/{ZONES[0]}/clusters/t-main/nodePools", theirs)
    sim.skip(3600)

    await until(lambda: up.poll() is not None)
    assert "the plan did not name it" in up.communicate()[0]
    assert "theirs" in names(sim)


def test_a_file_that_merely_lacks_protect_cannot_delete_what_is_protected(home, another_home, sim):
    home.give("up", stack(chat=endpoint(protect=True)))
    stale = another_home()

    stale.give("down", stack(chat=endpoint()), "--yes", status=1)
    assert sim.ledger.gpus == 1

    stale.give("down", stack(chat=endpoint(protect=False)), "--yes")
    assert names(sim) == []


async def test_up_renews_an_overdue_ttl_without_losing_anything(home, sim):
    await expired(home.give("up", stack("t", {"ttl": "3s"}, chat=endpoint())))

    home.give("up", stack("t", {"ttl": "8h"}, chat=endpoint()))

    assert (running(sim), deletes(sim)) == ({"t-chat": 1}, [])


@pytest.mark.parametrize(
    ("top", "fields"),
    [({}, {}), ({"priority": 20}, {"yields": {}}), ({}, {"yields": {}, "protect": True})],
    ids=["dropped", "outranks", "protected"],
)
def test_a_pool_that_no_longer_yields_is_not_preempted(home, another_home, sim, top, fields):
    sim.scenario.quota = Scenario(quota=[{"metric": "NVIDIA_L4_GPUS", "limit": 1}]).quota
    main = cluster(name="shared")
    home.give("up", stack("low", main=main, gpus=pool(yields={"grace": "0s"})))
    another_home().give("up", stack("low", top, main=main, gpus=pool(**fields)))
    before = running(sim)

    high = stack("high", {"priority": 10}, gpus=pool(cluster=SHARED, preempt=True))
    home.give("up", high, status=3)

    assert running(sim) == before


def test_down_by_name_finds_what_another_home_has_brought_up_again(home, another_home, sim):
    document = stack(chat=endpoint(name="chat"))
    home.give("up", document)
    home.give("down", "t", "--yes")
    assert "already deleted" in home.run("down", "t").stdout
    another_home().give("up", document)

    home.give("down", "t", status=4)
    assert running(sim) == {"chat": 1}
    home.give("down", "t", "--yes")
    assert names(sim) == []


def test_down_by_name_finds_what_another_home_has_added(home, another_home, sim):
    home.give("up", stack(ip=address()))
    another_home().give("up", stack(ip=address(), main=cluster(), gpus=pool()))

    home.give("down", "t", "--yes")

    assert names(sim) == []


def strip_pool(sim):
    [name] = running(sim)
    path = f"locations/{ZONES[0]}/clusters/t-main/nodePools/{name}"
    google(sim, "PUT", path, {"labels": {"labels": {"team": "chat"}}})
    sim.skip(5)


def strip_endpoint(sim):
    sagemaker = aws(sim, "sagemaker")
    arn = sagemaker.describe_endpoint(EndpointName="t-gpus")["EndpointArn"]
    keys = [tag["Key"] for tag in sagemaker.list_tags(ResourceArn=arn)["Tags"]]
    sagemaker.delete_tags(ResourceArn=arn, TagKeys=keys)


@pytest.mark.parametrize(
    ("document", "strip"),
    [(stack(main=cluster(), gpus=pool()), strip_pool), (stack(gpus=endpoint()), strip_endpoint)],
    ids=["pool", "endpoint"],
)
def test_what_has_lost_its_labels_is_not_called_deleted(home, sim, document, strip):
    home.give("up", document)
    strip(sim)

    for command, target in (("up", document), ("down", "t"), ("down", document)):
        report = home.give(command, target, "--yes", status=1)
        assert "moorage release t gpus" in report["resources"]["gpus"]["error"]["advice"]
        assert sim.ledger.gpus == 1

    home.give("release", "t", "gpus")
    assert home.give("down", document, "--yes")["outcome"] == "deleted"


def test_with_no_record_down_names_a_namesake_that_it_leaves(home, another_home, sim):
    document = stack(gpus=endpoint())
    home.give("up", document)
    strip_endpoint(sim)

    report = another_home().give("down", document, "--yes")

    assert "`t-gpus` exists without this stack's ownership labels" in json.dumps(report["warnings"])
    assert sim.ledger.gpus == 1


def test_down_needs_no_right_to_read_instance_groups(home, sim):
    home.give("up", stack(main=cluster(), gpus=pool()))
    denied = {"status": 403, "message": "Required 'compute.instanceGroupManagers.get' permission"}
    sim.inject("instanceGroupManagers.*", error=denied, times="always")

    home.give("down", "t", "--yes")

    assert names(sim) == []
