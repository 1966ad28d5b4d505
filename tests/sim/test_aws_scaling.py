import pytest

from tests.sim.aws_account import TARGET, Account, refusal

ABSENT = "ObjectNotFoundException"


@pytest.fixture
def aws():
    with Account.simulated() as account:
        yield account


@pytest.fixture
def scaled(aws):
    aws.serve()
    aws.register()
    aws.sim.skip(30)
    return aws


def track(aws, name, metric="CPUUtilization", target=70):
    custom = {"MetricName": metric, "Namespace": "/aws/sagemaker/Endpoints", "Statistic": "Average"}
    return aws.scaling.put_scaling_policy(
        **TARGET,
        PolicyName=name,
        PolicyType="TargetTrackingScaling",
        TargetTrackingScalingPolicyConfiguration={
            "TargetValue": target,
            "CustomizedMetricSpecification": custom,
        },
    )


def step(aws, *lower_bounds):
    steps = [{"MetricIntervalLowerBound": low, "ScalingAdjustment": 1} for low in lower_bounds]
    return aws.scaling.put_scaling_policy(
        **TARGET,
        PolicyName="step",
        PolicyType="StepScaling",
        StepScalingPolicyConfiguration={
            "AdjustmentType": "ChangeInCapacity",
            "StepAdjustments": steps,
        },
    )


def schedule(aws, **fields):
    aws.scaling.put_scheduled_action(**TARGET, ScheduledActionName="night", **fields)


def targets(aws):
    return aws.scaling.describe_scalable_targets(ServiceNamespace="sagemaker")["ScalableTargets"]


def policies(aws):
    return aws.scaling.describe_scaling_policies(**TARGET)["ScalingPolicies"]


def alarms(aws):
    return aws.client("cloudwatch").describe_alarms()["MetricAlarms"]


def test_only_a_serving_variant_that_is_not_burstable_can_be_registered(aws):
    with refusal("does not exist"):
        aws.register()
    aws.create(InstanceType="ml.t2.medium")
    with refusal("The status should be in 'InService'"):
        aws.register()
    aws.sim.skip(600)
    with refusal("burstable"):
        aws.register()
    assert aws.sim.ledger.live("scaling.*") == []


def test_registering_again_keeps_what_is_omitted_and_moves_capacity_into_range(scaled):
    scaled.scaling.register_scalable_target(**TARGET, MinCapacity=3)
    assert [(each["MinCapacity"], each["MaxCapacity"]) for each in targets(scaled)] == [(3, 4)]
    assert scaled.status_after(0) == "Updating"
    assert scaled.variant_after(300)["CurrentInstanceCount"] == 3
    with refusal("Maximum capacity cannot be less"):
        scaled.register(5, 4)
    with refusal("cannot be less than 1"):
        scaled.register(0)


def test_an_async_endpoint_may_scale_to_zero(aws):
    aws.serve(extra={"AsyncInferenceConfig": {"OutputConfig": {"S3OutputPath": "s3://out/"}}})
    aws.register(0)
    aws.sim.aws.scale("chat", 0)
    assert aws.variant_after(300)["CurrentInstanceCount"] == aws.sim.ledger.gpus == 0


def test_tags_stop_registering_from_being_an_upsert(aws):
    aws.serve()
    arn = aws.register(Tags={"a": "1", "b": "1"})
    with refusal("you tried to tag already exists"):
        aws.register(Tags={"a": "1"})
    aws.scaling.tag_resource(ResourceARN=arn, Tags={"a": "2"})
    aws.scaling.untag_resource(ResourceARN=arn, TagKeys=["b"])
    assert aws.scaling.list_tags_for_resource(ResourceARN=arn)["Tags"] == {"a": "2"}


def test_new_targets_and_policies_read_back_late(aws):
    aws.serve()
    aws.register()
    assert targets(aws) == []
    with refusal("No scalable target registered", ABSENT):
        track(aws, "cpu")
    aws.sim.skip(30)
    track(aws, "cpu")
    assert (len(targets(aws)), policies(aws)) == (1, [])
    aws.sim.skip(30)
    assert [each["PolicyName"] for each in policies(aws)] == ["cpu"]


def test_a_metric_has_one_tracking_policy_which_owns_its_alarms(scaled):
    first, second = track(scaled, "cpu"), track(scaled, "cpu", target=50)
    assert first["PolicyARN"] == second["PolicyARN"]
    assert [alarm["Threshold"] for alarm in alarms(scaled)] == [50, 45]
    with refusal("Only one TargetTrackingScaling policy"):
        track(scaled, "renamed")
    scaled.scaling.delete_scaling_policy(**TARGET, PolicyName="cpu")
    assert alarms(scaled) == []
    with refusal("No scaling policy", ABSENT):
        scaled.scaling.delete_scaling_policy(**TARGET, PolicyName="cpu")


def test_policies_come_ten_to_a_page(scaled):
    for number in range(11):
        track(scaled, f"policy-{number}", metric=f"metric-{number}")
    scaled.sim.skip(30)
    paginator = scaled.scaling.get_paginator("describe_scaling_policies")
    pages = paginator.paginate(ServiceNamespace="sagemaker", MaxResults=50)
    assert [len(page["ScalingPolicies"]) for page in pages] == [10, 1]


def test_deregistering_takes_policies_and_schedules_but_not_a_step_policys_alarm(scaled):
    with refusal("cannot overlap"):
        step(scaled, 0, 10)
    scaled.client("cloudwatch").put_metric_alarm(
        AlarmName="backlog",
        AlarmActions=[step(scaled, 0)["PolicyARN"]],
        Namespace="AWS/SageMaker",
        MetricName="HasBacklogWithoutCapacity",
        Statistic="Average",
        Period=60,
        EvaluationPeriods=2,
        Threshold=1,
        ComparisonOperator="GreaterThanOrEqualToThreshold",
    )
    assert [alarm["AlarmName"] for alarm in step(scaled, 0)["Alarms"]] == ["backlog"]
    track(scaled, "cpu")
    schedule(scaled, Schedule="rate(1 day)", ScalableTargetAction={"MinCapacity": 1})
    scaled.scaling.deregister_scalable_target(**TARGET)
    assert scaled.sim.ledger.live("scaling.*") == []
    assert [alarm["AlarmName"] for alarm in alarms(scaled)] == ["backlog"]
    scaled.client("cloudwatch").delete_alarms(AlarmNames=["backlog", "unknown"])
    assert scaled.sim.ledger.live("cloudwatch.*") == []


def test_putting_a_schedule_again_erases_only_its_times(scaled):
    action = {"MinCapacity": 2}
    with refusal("Schedule expressions"):
        schedule(scaled, Schedule="cron(0 8 * * *)", ScalableTargetAction=action)
    schedule(scaled, Schedule="cron(0 8 * * ? *)", ScalableTargetAction=action, EndTime=2e9)
    schedule(scaled, Timezone="Europe/Oslo")
    [found] = scaled.scaling.describe_scheduled_actions(**TARGET)["ScheduledActions"]
    assert (found["Schedule"], found["Timezone"]) == ("cron(0 8 * * ? *)", "Europe/Oslo")
    assert "EndTime" not in found


def test_overlapping_writes_to_a_target_are_refused(scaled):
    scaled.sim.scenario.aws.pending_update = 60
    track(scaled, "cpu")
    with refusal("pending update", "ConcurrentUpdateException"):
        step(scaled, 0)
    scaled.sim.skip(60)
    step(scaled, 0)


@pytest.mark.parametrize("orphans", [False, True])
def test_deleting_an_endpoint_removes_or_orphans_its_target(scaled, orphans):
    scaled.sim.scenario.aws.delete_orphans_targets = orphans
    scaled.sagemaker.delete_endpoint(EndpointName="chat")
    scaled.sim.skip(60)
    assert len(targets(scaled)) == orphans


def test_a_deregistered_target_can_linger_in_listings(scaled):
    scaled.sim.scenario.aws.deregistered_target_lingers = True
    scaled.scaling.deregister_scalable_target(**TARGET)
    assert len(targets(scaled)) == 1
    scaled.sim.skip(30)
    assert targets(scaled) == []
