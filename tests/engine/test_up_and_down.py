"""The main job: up, up again, down, and keeping off what is not ours."""

import pytest

from moorage.stackfile.loader import load
from moorage.stackfile.problems import InvalidStack
from tests.support.clock import fast_forward
from tests.support.shared import shared
from tests.support.stacks import (
    account,
    address,
    cluster,
    endpoint,
    every_kind,
    pool,
    scaling,
    stack,
)
from tests.support.waiting import until
from tests.support.world import explain


def imported(file, name):
    return load([shared(f"inputs/{file}")], name=name).document


@pytest.mark.slow
async def test_kubeflow_config_survives_a_busy_cluster_and_an_unseen_account(world):
    world.set(
        durations={"busy": 600, "visibility": 2},
        gcp={"versions": ["1.11.7-gke.4"], "retired_gpus": []},
    )
    kubeflow = imported("kubeflow-deployment-manager.yaml", "kf")

    run = await world.start(kubeflow)
    await until(lambda: 400 in [call.status for call in world.ledger.writes("nodePools.create")])
    fast_forward(world.sim)
    report = await run.result()

    assert report.outcome == "ready", explain(report)
    assert len(world.names("gcp.service_account")) == 3
    assert world.names("gke.cluster") == ["e2e-9b40778-1331"]
    assert world.names("gcp.address") == ["e2e-9b40778-1331-ip"]
    assert [(pool.name, pool.gpus) for pool in world.gpu_pools()] == [("gpu-pool", 1)]
    assert "k80" in " ".join(report.warnings).lower()
    assert "1.11" in " ".join(report.warnings)
    assert not (await world.plan(kubeflow)).pending


async def test_operator_policy_waits_for_in_service_and_for_its_read_back(world):
    world.set(durations={"endpoint": 600, "visibility": 1.5})
    run = await world.start(imported("sagemaker-operator.yaml", "sm"))

    await until(lambda: world.names("sagemaker.endpoint"))
    report = await world.report_when("sm", lambda report: report.resources)
    [row] = [row for row in report.resources.values() if row.kind == "sagemaker.scaling"]
    assert row.state == "waiting"
    assert "InService" in row.waiting_for
    world.sim.skip(600)

    assert (await run.result()).outcome == "ready"
    [policy] = world.ledger.live("scaling.policy")
    tracking = policy.body["TargetTrackingScalingPolicyConfiguration"]
    assert policy.name == "CPU-ScalingPolicy"
    assert tracking["CustomizedMetricSpecification"]["MetricName"] == "CPUUtilization"


async def test_policy_on_a_misnamed_endpoint_names_the_one_that_exists(world):
    report = await world.up(imported("sagemaker-operator-as-reported.yaml", "sm"))

    [message] = [row.error.message for row in report.resources.values() if row.error]
    assert report.outcome == "failed"
    assert "`my-model-endpoint` does not exist in ap-south-1" in message
    assert "the stack's endpoint is `my-endpoint`" in message
    assert world.ledger.writes() == []


async def test_policy_in_the_wrong_region_or_on_a_missing_variant_says_which(world):
    chat = endpoint(name="chat")
    await world.ready(stack("serving", chat=chat))

    elsewhere = scaling(endpoint={"name": "chat", "region": "us-west-2"})
    report = await world.up(stack("serving", chat=chat, load=elsewhere))
    assert "us-west-2" in report.resources["load"].error.message
    assert "us-east-1" in report.resources["load"].error.message

    misnamed = scaling(endpoint={"name": "chat", "region": "us-east-1"}, variant="Blue")
    report = await world.up(stack("other", load=misnamed))
    assert "Blue" in report.resources["load"].error.message
    assert "AllTraffic" in report.resources["load"].error.message


async def test_second_up_sends_no_write_and_down_leaves_nothing(world):
    first = await world.ready(every_kind())
    assert world.ledger.live("gcp.role_binding")
    writes = len(world.ledger.writes())

    second = await world.ready(every_kind())
    assert len(world.ledger.writes()) == writes
    assert {key: row.outputs for key, row in second.resources.items()} == {
        key: row.outputs for key, row in first.resources.items()
    }

    report = await world.down("t")
    assert report.outcome == "deleted", explain(report)
    assert world.ledger.live() == []
    assert (await world.stacks.status("t")).outcome == "deleted"


async def test_a_create_whose_reply_is_lost_is_not_made_twice(world):
    creates = ["serviceAccounts.create", "projects.setIamPolicy", "globalAddresses.insert"]
    creates += ["clusters.create", "nodePools.create"]
    creates += [f"sagemaker:Create{what}" for what in ("Model", "EndpointConfig", "Endpoint")]
    creates += ["*:RegisterScalableTarget", "*:PutScalingPolicy"]
    for call in creates:
        world.sim.inject(call, lose_reply=True)

    await world.ready(every_kind())

    lost = [call for call in world.ledger.writes() if call.applied and call.status is None]
    assert len(lost) == len(creates)
    assert len(world.ledger.created()) == len(world.ledger.live()) == 11


async def test_someone_elses_resources_of_the_same_name_are_left_alone(world):
    resources = {
        "nodes": account(name="taken-account"),
        "ingress": address(name="taken"),
        "main": cluster(name="taken"),
        "chat": endpoint(name="taken"),
    }
    await world.ready(stack("theirs", **resources))
    await world.down("theirs", release=["nodes", "chat"])
    live, writes = world.names(), len(world.ledger.writes())

    report = await world.up(stack("ours", **resources))
    assert report.outcome == "failed"
    assert {row.error.class_ for row in report.resources.values()} == {"already_exists"}
    assert (await world.down(stack("ours", **resources))).outcome == "deleted"
    assert (world.names(), len(world.ledger.writes())) == (live, writes)


async def test_down_of_a_pool_on_someone_elses_cluster_removes_only_the_pool(world):
    await world.ready(stack("theirs", main=cluster(name="shared")))
    before = world.names()

    await world.ready(stack(gpus=pool(cluster={"name": "shared", "location": "us-central1-a"})))
    assert [pool.gpus for pool in world.gpu_pools()] == [1]

    assert (await world.down("t")).outcome == "deleted"
    assert world.names() == before


async def test_any_temporal_client_can_start_a_run_with_plain_json(world):
    report = await world.client.execute_workflow(
        "Up", stack(ingress=address()), id="anything", task_queue="moorage"
    )
    assert (report["stack"], report["outcome"]) == ("t", "ready")
    assert report["resources"]["ingress"]["error"] is None

    report = await world.client.execute_workflow("Down", "t", id="else", task_queue="moorage")
    assert report["outcome"] == "deleted"
    assert world.ledger.live() == []


async def test_bad_input_fails_the_run_at_once_with_every_fault(world):
    with pytest.raises(InvalidStack) as raised:
        await world.up(stack(main=cluster(verison="1.33"), gpus=pool(api={"autoScaling": {}})))

    assert "verison" in str(raised.value)
    assert "autoScaling" in str(raised.value)
    assert world.ledger.calls == []


async def test_a_stack_refuses_another_project(world):
    await world.ready(stack(ingress=address()))

    report = await world.up(stack(top={"project": "other-project"}, ingress=address()))

    assert report.outcome == "failed"
    assert "lives in project demo-project, not in other-project" in report.error.message
    assert len(world.ledger.created()) == 1


async def test_cancel_clears_what_is_half_made_and_keeps_what_works(world):
    world.set(durations={"cluster": 600})
    run = await world.start(stack(ingress=address(), main=cluster(), gpus=pool()))
    await world.row_when("t", "ingress", lambda row: row.state == "ready")
    await world.report_when("t", lambda _: world.names("gke.cluster"))

    await run.cancel()
    report = await run.result()
    world.sim.skip(600)

    assert report.outcome == "cancelled"
    assert [leftover.key for leftover in report.cleanup] == ["main"]
    await world.cleaned("t")
    assert world.names() == ["t-ingress"]


async def test_a_serverless_variant_scales_its_provisioned_concurrency(world):
    config = {"MemorySizeInMB": 2048, "MaxConcurrency": 5, "ProvisionedConcurrency": 1}
    chat = endpoint(variants=[{"name": "main", "api": {"ServerlessConfig": config}}])
    metric = "SageMakerVariantProvisionedConcurrencyUtilization"
    load = scaling(policies=[{"name": "load", "target": 0.5, "metric": metric}])

    report = await world.ready(stack(chat=chat, load=load))

    assert report.resources["chat"].outputs["serverless"] == ["main"]
    (target,) = world.ledger.live("scaling.target")
    assert target.body["ScalableDimension"] == "sagemaker:variant:DesiredProvisionedConcurrency"
