import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.activities.providers.aws.sagemaker.endpoint_requests import (
    PROVISION_TIMEOUT,
    deployment,
    deployment_config,
)
from moorage.activities.providers.aws.tags import Note
from moorage.stackfile.kinds.aws.instances import Instance
from moorage.stackfile.kinds.aws.sagemaker_endpoint import Rollout
from tests.aws.driver import G5, G6, MODEL, WEST, endpoint, on


def built(offer=0, name="chat", **fields):
    spec = endpoint(**fields)
    return deployment(spec, name, spec.offers()[offer])


def variant(**fields):
    return built(**fields).config["ProductionVariants"][0]


def model(**fields):
    (only,) = built(**fields).models.values()
    return only


def test_a_prefix_is_uncompressed_weights_unless_it_holds_many_models():
    source = model(model=MODEL | {"data": "s3://m/w/"})["PrimaryContainer"]["ModelDataSource"]
    assert source["S3DataSource"]["CompressionType"] == "None"
    many = MODEL | {"data": "s3://m/w/", "api": {"PrimaryContainer": {"Mode": "MultiModel"}}}
    assert model(model=many)["PrimaryContainer"]["ModelDataUrl"] == "s3://m/w/"


def test_a_region_overrides_the_variant_which_overrides_the_endpoint():
    request = model(
        model=MODEL | {"environment": {"A": "1", "B": "1", "C": "1"}},
        variants=[{"name": "a", "model": {"environment": {"B": "2", "C": "2"}}}],
        candidates=on(G5, region=WEST, model={"image": "west", "environment": {"C": "3"}}),
    )
    environment = {"A": "1", "B": "2", "C": "3"}
    assert request["PrimaryContainer"] == {"Image": "west", "Environment": environment}


def test_several_containers_share_the_models_environment():
    containers = [{"image": "a"}, {"image": "b"}]
    request = model(model={"role": "r", "environment": {"A": "1"}, "containers": containers})
    assert request["Containers"] == [{"Image": i, "Environment": {"A": "1"}} for i in "ab"]


def test_the_volume_is_dropped_for_local_disks():
    assert "VolumeSizeInGB" not in variant(volume_gb=100)
    assert variant(volume_gb=100, candidates=on("ml.p3.2xlarge"))["VolumeSizeInGB"] == 100


def test_a_serverless_variant_has_no_type_or_count():
    api = {"ServerlessConfig": {"MemorySizeInMB": 2048, "MaxConcurrency": 5}}
    request = variant(variants=[{"name": "a", "api": api}], candidates=[on(), on(region=WEST)])
    assert request.keys() == {"VariantName", "ModelName", "ServerlessConfig"}


@pytest.mark.parametrize(("patience", "seconds"), [(None, 600), ("1m", 300), ("2h", 3600)])
def test_the_provision_timeout_is_set_among_rivals_and_changes_no_name(patience, seconds):
    fields = {"candidates": on(G5, G6), "placement": {"patience": patience}}
    assert variant(**fields)[PROVISION_TIMEOUT] == seconds
    assert PROVISION_TIMEOUT not in variant()
    assert built(**fields).name == built().name


def test_pools_are_one_offer():
    assert endpoint(candidates=on(G5, "ml.g6.12xlarge", pooled=True)).gpus_by_candidate() == [4]
    pools = variant(candidates=on(G5, G6, pooled=True))["InstancePools"]
    assert pools == [{"InstanceType": G5, "Priority": 1}, {"InstanceType": G6, "Priority": 2}]


def test_a_canary_becomes_a_deployment_config():
    config = deployment_config(Rollout(strategy="canary", percent=10, interval="5m", alarms="5xx"))
    assert config["AutoRollbackConfiguration"] == {"Alarms": [{"AlarmName": "5xx"}]}
    assert config["BlueGreenUpdatePolicy"]["TrafficRoutingConfiguration"] == {
        "Type": "CANARY",
        "CanarySize": {"Type": "CAPACITY_PERCENT", "Value": 10},
        "WaitIntervalInSeconds": 300,
    }


@pytest.mark.parametrize(
    ("name", "gpus", "local"),
    [("g5.48xlarge", 8, True), ("ml.p3.8xlarge", 4, False), ("ml.m6gd.large", 0, True)],
)
def test_instance_families(name, gpus, local):
    assert (Instance.of(name).gpus, Instance.of(name).has_local_disks) == (gpus, local)


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.text("aB-", max_size=60))
def test_names_are_valid_and_no_two_endpoints_share_one(middle):
    first, second = (built(name=f"a{middle}{end}") for end in "12")
    names = {first.name, second.name, *first.models, *second.models}
    assert len(names) == 4
    assert all(re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9-]{,61}[a-z0-9]", name) for name in names)


def test_a_note_spills_into_more_tags_and_shrinks_again():
    note, names = Note("policies"), [f"policy {number}" for number in range(50)]
    tags = note.of(names, over={})
    assert all(note.holds(tags, name) for name in names)
    assert max(map(len, tags.values())) <= 256
    tags |= note.of(names[:1], over=tags)
    assert [name for name in names if note.holds(tags, name)] == names[:1]
