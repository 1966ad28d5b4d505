import random

import pytest
from botocore.exceptions import ClientError

from tests.sim.aws_account import G5, G6, Account, pooled, refusal

QUOTA = "ResourceLimitExceeded"
ROLLING = {
    "RollingUpdatePolicy": {
        "MaximumBatchSize": {"Type": "CAPACITY_PERCENT", "Value": 25},
        "WaitIntervalInSeconds": 0,
    }
}


@pytest.fixture
def aws():
    with Account.simulated() as account:
        yield account


def test_an_endpoint_is_untouchable_while_it_is_made_and_takes_time_to_go(aws):
    aws.create(InstanceType="ml.g5.12xlarge", InitialInstanceCount=2)
    with refusal("Cannot update in-progress endpoint"):
        aws.sagemaker.delete_endpoint(EndpointName="chat")
    with refusal("Cannot update in-progress endpoint"):
        aws.update("v1")
    with refusal("Cannot create already existing endpoint"):
        aws.sagemaker.create_endpoint(EndpointName="CHAT", EndpointConfigName="v1")
    assert aws.status_after(500) == "Creating"
    assert aws.variant_after(100)["CurrentInstanceCount"] == 2
    assert aws.sim.ledger.gpus == 8

    aws.sagemaker.delete_endpoint(EndpointName="chat")
    assert aws.status_after(30) == "Deleting"
    with refusal('Could not find endpoint "arn:aws:sagemaker:us-east-1:123456789012:endpoint/chat'):
        aws.after(30)
    left = [each.kind for each in aws.sim.ledger.live()]
    assert left == ["sagemaker.model", "sagemaker.endpoint_config"]


def test_a_new_config_is_unseen_at_first_and_names_are_taken_once(aws):
    aws.config("v1")
    variants = aws.sagemaker.describe_endpoint_config(EndpointConfigName="v1")["ProductionVariants"]
    with refusal("Cannot create already existing model"):
        aws.model("v1")
    with refusal("Cannot create already existing endpoint configuration"):
        aws.sagemaker.create_endpoint_config(EndpointConfigName="v1", ProductionVariants=variants)
    aws.sagemaker.create_endpoint_config(EndpointConfigName="new", ProductionVariants=variants)
    with refusal("Could not find endpoint configuration"):
        aws.sagemaker.create_endpoint(EndpointName="chat", EndpointConfigName="new")
    with refusal("Could not find model"):
        aws.client("sagemaker", "us-west-2").describe_model(ModelName="v1")


def test_what_cannot_work_in_a_region_or_on_a_type_is_refused(aws):
    aws.sim.scenario.not_offered = [{"place": "us-east-1", "type": "ml.p5.*"}]
    aws.sim.scenario.aws.buckets = {"weights": "eu-west-1"}
    with refusal("Member must satisfy enum value set"):
        aws.config("a", InstanceType="ml.p5.48xlarge")
    with refusal("VolumeSize parameter is not allowed"):
        aws.config("b", VolumeSizeInGB=100, **pooled("ml.p3.2xlarge", G5))
    aws.config("c", VolumeSizeInGB=100, InstanceType="ml.p3.2xlarge")
    with refusal("Cross region ECR"):
        aws.model("d", Image="123456789012.dkr.ecr.us-west-2.amazonaws.com/chat:1")
    for bucket in ("weights", "sagemaker-us-west-2-123456789012"):
        with refusal("Could not access model data"):
            aws.model("d", ModelDataUrl=f"s3://{bucket}/model.tar.gz")


def test_a_stockout_fails_late_and_leaves_an_endpoint_that_can_only_be_deleted(aws):
    aws.sim.scenario.stock = [{"type": G5, "count": 1}]
    aws.create(InitialInstanceCount=2)
    assert aws.status_after(1700) == "Creating"
    failed = aws.after(100)
    assert failed["EndpointStatus"] == "Failed"
    assert "InsufficientInstanceCapacity" in failed["FailureReason"]
    aws.sim.restock()
    with refusal("Cannot update failed endpoint"):
        aws.update("v1")
    assert aws.sim.ledger.gpus == 0


def test_the_provision_timeout_shortens_a_stockout(aws):
    aws.sim.scenario.stock = [{"type": G5}]
    aws.create(VariantInstanceProvisionTimeoutInSeconds=300)
    assert [aws.status_after(250), aws.status_after(50)] == ["Creating", "Failed"]


def test_stock_that_returns_in_time_is_taken(aws):
    aws.sim.scenario.stock = [{"type": G5}]
    aws.create()
    aws.sim.skip(1700)
    aws.sim.restock()
    assert [aws.status_after(200), aws.status_after(400)] == ["Creating", "InService"]


def test_pools_fill_by_priority_and_each_takes_quota(aws):
    aws.sim.scenario.stock = [{"type": G5, "count": 1}]
    aws.sim.scenario.quota = [{"metric": G6, "limit": 2}]
    with refusal(f"'{G6} for endpoint usage' is 2 Instances", QUOTA):
        aws.create(InitialInstanceCount=3, **pooled(G5, G6))
    aws.sim.scenario.quota = []
    aws.sagemaker.create_endpoint(EndpointName="chat", EndpointConfigName="v1")
    assert aws.variant_after(600)["InstancePools"] == [
        {"InstanceType": G5, "CurrentInstanceCount": 1},
        {"InstanceType": G6, "CurrentInstanceCount": 2},
    ]


def test_an_update_shows_the_old_config_until_it_is_done(aws):
    aws.serve()
    with refusal("currently in use endpoint configuration"):
        aws.update("v1")
    aws.config("v2", InstanceType=G6)
    aws.update("v2")
    during = aws.after(100)
    assert (during["EndpointStatus"], during["EndpointConfigName"]) == ("Updating", "v1")
    assert during["PendingDeploymentSummary"]["EndpointConfigName"] == "v2"
    done = aws.after(200)
    assert (done["EndpointStatus"], done["EndpointConfigName"]) == ("InService", "v2")
    assert "PendingDeploymentSummary" not in done
    assert (aws.sim.ledger.gpus, aws.sim.ledger.peak_gpus) == (1, 2)


def test_blue_green_needs_quota_for_both_fleets_and_rolling_for_one_batch(aws):
    aws.sim.scenario.quota = [{"metric": G5, "limit": 5}]
    aws.serve(InitialInstanceCount=4)
    aws.config("v2", InitialInstanceCount=4)
    with refusal("utilization of 4 Instances and a request delta of 4", QUOTA):
        aws.update("v2")
    aws.update("v2", DeploymentConfig=ROLLING)
    assert aws.variant_after(300)["CurrentInstanceCount"] == 4
    assert (aws.sim.ledger.gpus, aws.sim.ledger.peak_gpus) == (4, 5)
    with refusal("request delta of 4", QUOTA):
        aws.update("v1")
    aws.update("v1", RetainDeploymentConfig=True)
    assert aws.after(300)["LastDeploymentConfig"] == ROLLING


@pytest.mark.parametrize(
    ("config", "reason"),
    [({"image": "broken:1"}, "ping health check"), ({"InstanceType": G6}, "InstanceCapacity")],
)
def test_a_failed_update_ends_in_service_on_the_old_config(aws, config, reason):
    aws.sim.scenario.aws.broken_images = ["broken*"]
    aws.sim.scenario.stock = [{"type": G6}]
    aws.serve()
    aws.config("v2", **config)
    aws.update("v2")
    ended = aws.after(1800)
    assert (ended["EndpointStatus"], ended["EndpointConfigName"]) == ("InService", "v1")
    assert reason in ended["FailureReason"]
    assert aws.sim.ledger.gpus == 1
    aws.update("v2")
    assert "FailureReason" not in aws.after(0)


@pytest.mark.parametrize(
    ("retain", "excluded", "count"),
    [(False, [], 1), (True, [], 4), (True, [{"VariantPropertyType": "DesiredInstanceCount"}], 1)],
)
def test_an_update_drops_a_scaled_count_unless_it_is_retained(aws, retain, excluded, count):
    aws.serve()
    aws.sim.aws.scale("chat", 4)
    assert aws.variant_after(300)["CurrentInstanceCount"] == 4
    aws.config("v2")
    aws.update("v2", RetainAllVariantProperties=retain, ExcludeRetainedVariantProperties=excluded)
    assert aws.variant_after(300)["CurrentInstanceCount"] == count


def test_a_scale_out_without_stock_rolls_back(aws):
    aws.sim.scenario.stock = [{"type": G5, "count": 2}]
    aws.serve()
    aws.sagemaker.update_endpoint_weights_and_capacities(
        EndpointName="chat",
        DesiredWeightsAndCapacities=[{"VariantName": "main", "DesiredInstanceCount": 3}],
    )
    assert [aws.status_after(0), aws.status_after(1800)] == ["Updating", "RollingBack"]
    assert aws.variant_after(300)["DesiredInstanceCount"] == aws.sim.ledger.gpus == 1


def test_a_registered_target_blocks_a_new_type_or_variant_but_not_a_new_model(aws):
    aws.serve()
    aws.register()
    aws.config("type", InstanceType=G6)
    aws.config("variant", VariantName="other")
    aws.config("model")
    for config in ("type", "variant"):
        with refusal('The variant(s) "[main]" must be deregistered'):
            aws.update(config)
    aws.update("model")


def test_deleting_the_live_config_blocks_updates_in_its_name(aws):
    aws.serve()
    aws.config("v2")
    aws.sagemaker.delete_endpoint_config(EndpointConfigName="v1")
    with refusal("endpoint-config/v1"):
        aws.update("v2")


def test_maintenance_blocks_writes(aws):
    aws.serve()
    aws.sim.aws.set_status("chat", "SystemUpdating")
    with refusal("Cannot update in-progress endpoint"):
        aws.sagemaker.delete_endpoint(EndpointName="chat")
    with pytest.raises(LookupError, match="0 endpoints are named chat in eu-west-1"):
        aws.sim.aws.set_status("chat", "Failed", region="eu-west-1")


def test_a_serverless_endpoint_has_no_instances(aws):
    serverless = {"MemorySizeInMB": 2048, "MaxConcurrency": 5}
    aws.serve(ServerlessConfig=serverless, InstanceType=None, InitialInstanceCount=None)
    variant = aws.variant_after(0)
    assert variant["CurrentServerlessConfig"] == serverless
    assert "CurrentInstanceCount" not in variant


def test_listings_filter_and_page(aws):
    aws.serve()
    for number in range(11):
        aws.sagemaker.create_endpoint(EndpointName=f"other-{number}", EndpointConfigName="v1")
    pages = aws.sagemaker.get_paginator("list_endpoints").paginate(NameContains="other")
    assert [len(page["Endpoints"]) for page in pages] == [10, 1]
    serving = aws.sagemaker.list_endpoints(StatusEquals="InService")["Endpoints"]
    assert [each["EndpointName"] for each in serving] == ["chat"]


def test_tags_are_replaced_by_key(aws):
    aws.create()
    arn = aws.after(0)["EndpointArn"]
    aws.sagemaker.add_tags(ResourceArn=arn, Tags=[{"Key": k, "Value": "1"} for k in "ab"])
    aws.sagemaker.add_tags(ResourceArn=arn, Tags=[{"Key": "a", "Value": "é 2"}])
    aws.sagemaker.delete_tags(ResourceArn=arn, TagKeys=["b"])
    assert aws.sagemaker.list_tags(ResourceArn=arn)["Tags"] == [{"Key": "a", "Value": "é 2"}]
    with refusal("regular expression pattern"):
        aws.sagemaker.add_tags(ResourceArn=arn, Tags=[{"Key": "a", "Value": '{"json": 1}'}])


@pytest.mark.parametrize("seed", range(4))
def test_no_sequence_of_changes_makes_or_loses_stock(aws, seed):
    dice = random.Random(seed)
    aws.sim.scenario.stock = [{"type": "ml.g*", "count": 6}, {"type": G5, "count": 4}]
    aws.sim.scenario.aws.broken_images = ["broken*"]
    aws.config("small")
    aws.config("large", InitialInstanceCount=4)
    aws.config("mixed", InitialInstanceCount=5, **pooled(G5, G6))
    aws.config("whole", InitialInstanceCount=6, **pooled(G5, G6))
    aws.config("broken", image="broken:1")

    def config():
        return dice.choice(["small", "large", "mixed", "whole", "broken"])

    steps = [
        lambda: aws.sagemaker.create_endpoint(EndpointName="chat", EndpointConfigName=config()),
        lambda: aws.update(config(), RetainAllVariantProperties=dice.random() < 0.5),
        lambda: aws.update(config(), DeploymentConfig=ROLLING),
        lambda: aws.register(*[dice.randint(1, 7)] * 2),
        lambda: aws.sagemaker.delete_endpoint(EndpointName="chat"),
    ]
    for step in dice.choices(steps, weights=[3, 2, 3, 2, 1], k=60):
        try:
            step()
        except ClientError as error:
            assert error.response["Error"]["Code"] == "ValidationException"
        aws.sim.skip(dice.choice([100, 700, 3000]))
    aws.sim.skip(3000)
    if aws.sim.ledger.live("sagemaker.endpoint"):
        aws.sagemaker.delete_endpoint(EndpointName="chat")
    aws.sim.skip(60)
    aws.sagemaker.create_endpoint(EndpointName="chat", EndpointConfigName="whole")
    assert aws.status_after(600) == "InService"
    assert aws.sim.ledger.peak_gpus == 6
