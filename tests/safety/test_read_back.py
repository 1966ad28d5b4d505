"""What moorage has just made plans as no change, however the cloud words its answer."""

import pytest

from moorage.stackfile.loader import load
from tests.support.eks import eks_cluster, node_group
from tests.support.stacks import cluster, pool, stack
from tests.support.world import actions

BATCH = """
resources:
  - name: batch
    type: container.v1.cluster
    properties:
      parent: projects/demo-project/locations/us-central1-b
      cluster:
        name: batch
        ipAllocationPolicy: {useIpAliases: false}
        nodePools:
          - {name: base, initialNodeCount: 1}
          - name: short-lived
            initialNodeCount: 2
            config:
              machineType: g2-standard-4
              preemptible: true
              accelerators: [{acceleratorType: nvidia-l4, acceleratorCount: 1}]
"""


async def stays(world, document):
    """A second `up --yes` writes nothing, even from an install that did not make the stack."""
    await world.cleaned("t")
    writes = len(world.ledger.writes())
    other = await world.other_install()
    plan = await other.plan(document)
    assert actions(plan) == {}
    await other.ready(document, yes=True)
    assert len(world.ledger.writes()) == writes
    assert len(world.ledger.created()) == len(world.ledger.live())
    return {step.key: step.note for step in plan.steps}


async def test_an_imported_preemptible_pool_is_kept(world, tmp_path):
    (path := tmp_path / "batch.yaml").write_text(BATCH)
    document = load([path], name="t").document
    report = await world.ready(document)

    await stays(world, document)

    [made] = world.gpu_pools()
    assert (made.gpus, made.body["config"]["preemptible"]) == (2, True)
    assert "spot" not in made.body["config"]
    assert report.resources["batch-short-lived"].attempts[-1].candidate["capacity"] == "spot"


async def test_a_field_that_gke_does_not_return_is_no_difference(world):
    policy = {"useIpAliases": True, "createSubnetwork": True, "nodeIpv4CidrBlock": "/22"}
    preemptible = pool(api={"config": {"preemptible": True}})
    document = stack(main=cluster(api={"ipAllocationPolicy": policy}), gpus=preemptible)
    await world.ready(document)

    notes = await stays(world, document)

    [made] = world.ledger.live("gke.cluster")
    assert "nodeIpv4CidrBlock" not in made.body["ipAllocationPolicy"]
    assert "does not confirm api.ipAllocationPolicy.nodeIpv4CidrBlock" in notes["main"]


async def test_what_gke_hides_against_expectation_is_sent_once_and_replaces_nothing(world):
    world.set(gcp={"unreturned": ["costManagementConfig", "config.gvnic"]})
    main = cluster(api={"costManagementConfig": {"enabled": True}})
    document = stack(main=main, gpus=pool(api={"config": {"gvnic": {"enabled": True}}}))
    await world.ready(document)

    notes = await stays(world, document)

    assert len([call for call in world.ledger.writes("clusters.update") if call.applied]) == 1
    assert "does not confirm api.costManagementConfig" in notes["main"]
    assert "does not confirm api.config.gvnic" in notes["gpus"]


@pytest.mark.slow
async def test_what_eks_hides_or_resolves_is_sent_once_and_replaces_nothing(world):
    world.set(aws={"unreturned": ["zonalShiftConfig"]})
    group = node_group(api={"launchTemplate": {"name": "gpus", "version": "$Latest"}})
    await world.ready(stack(main=eks_cluster(), gpus=group))
    document = stack(main=eks_cluster(api={"zonalShiftConfig": {"enabled": True}}), gpus=group)
    assert actions(await world.plan(document)) == {"main": "update"}
    await world.ready(document)

    notes = await stays(world, document)

    assert len(world.ledger.writes("eks:UpdateClusterConfig")) == 1
    assert "does not confirm api.zonalShiftConfig" in notes["main"]
    assert "does not confirm api.launchTemplate.version" in notes["gpus"]


async def test_routine_cluster_settings_keep_the_cluster_and_its_gpus(world):
    await world.ready(stack(main=cluster(), gpus=pool()))
    api = {
        "maintenancePolicy": {"window": {"dailyMaintenanceWindow": {"startTime": "02:00"}}},
        "networkConfig": {"gatewayApiConfig": {"channel": "CHANNEL_STANDARD"}},
    }
    document = stack(main=cluster(api=api), gpus=pool())

    assert actions(await world.plan(document)) == {"main": "update"}
    await world.ready(document, yes=True)

    await stays(world, document)
    [made] = world.ledger.live("gke.cluster")
    assert made.body["maintenancePolicy"]["window"] == api["maintenancePolicy"]["window"]
    assert made.body["networkConfig"]["gatewayApiConfig"] == {"channel": "CHANNEL_STANDARD"}
