"""Taking over what Deployment Manager made, with the file that `import --adopt` writes."""

import pytest
import yaml

from moorage.stackfile.importers import convert
from tests.support.by_hand import google
from tests.support.shared import shared
from tests.support.world import actions, explain

PROJECT = "ml-pipeline-test"


def deploy(sim, config):
    """Send each resource's properties to its API, as Deployment Manager did."""
    for resource in config["resources"]:
        given, kind = resource["properties"], resource["type"].rpartition(".")[2]
        place = given.get("parent", "").removeprefix(f"projects/{PROJECT}/")
        if kind == "serviceAccount":
            account = {"displayName": given["displayName"]}
            body = {"accountId": given["accountId"], "serviceAccount": account}
            google(sim, "POST", "serviceAccounts", body, api="iam", project=PROJECT)
        elif kind == "globalAddress":
            body = given | {"name": resource["name"]}
            google(sim, "POST", "global/addresses", body, api="compute", project=PROJECT)
        else:
            field = kind.removesuffix("s")
            given[field].pop("podSecurityPolicyConfig", None)  # GKE's v1 has no such field.
            google(sim, "POST", f"{place}/{kind}", {field: given[field]}, project=PROJECT)
        sim.skip(60)


def imported(name):
    source = shared("inputs/kubeflow-deployment-manager.yaml")
    return yaml.safe_load(convert([source], name=name, adopt=True).text)


@pytest.mark.slow
async def test_kubeflow_is_adopted_protected_and_released_without_losing_a_node(world):
    world.set(gcp={"versions": ["1.11.7-gke.4"], "retired_gpus": []})
    source = shared("inputs/kubeflow-deployment-manager.yaml")
    deploy(world.sim, yaml.safe_load(source.read_text()))
    world.sim.gcp.autoscale("default-pool", 5)
    world.sim.skip(60)
    deployed, ours = len(world.ledger.writes()), imported("kf")

    def things():
        return [(e.name, e.state, e.machines, e.recreations) for e in world.ledger.created()]

    before = things()
    plan = await world.plan(ours)
    assert list(actions(plan).values()) == ["adopt"] * 6
    assert [change for step in plan.steps for change in step.changes] == []
    await world.ready(ours)
    assert not (await world.plan(ours)).pending

    report = await world.down("kf", yes=True)
    assert report.outcome == "failed"
    assert "is protected" in explain(report)

    refused = (await world.plan(imported("rival"))).errors
    assert {step.kind for step in refused} >= {"gcp.service_account", "gcp.address"}
    assert all("of the stack `kf`" in step.error.message for step in refused)

    await world.down("kf", release=list(ours["resources"]))
    plan = await world.plan(imported("rival"))
    assert list(actions(plan).values()) == ["adopt"] * 6

    sent = {call.name.rpartition(".")[2] for call in world.ledger.writes()[deployed:]}
    assert sent == {"patch", "setLabels", "setResourceLabels", "update"}
    assert things() == before


async def test_another_stacks_cluster_and_pool_are_refused(world):
    main = {"kind": "gke.cluster", "name": "shared", "locations": "us-central1-a", "adopt": True}
    theirs = {"name": "shared", "location": "us-central1-a"}
    gpus = {"kind": "gke.node_pool", "name": "gpus", "candidates": "L4", "adopt": True}
    await world.ready(
        {"name": "a", "resources": {"main": main, "gpus": gpus | {"cluster": "main"}}}
    )
    writes = len(world.ledger.writes())

    rival = {"name": "b", "resources": {"main": main, "gpus": gpus | {"cluster": theirs}}}
    report = await world.up(rival, yes=True)

    assert report.outcome == "failed"
    assert all("of the stack `a`" in row.error.message for row in report.resources.values())
    assert len(world.ledger.writes()) == writes
