import pytest

from moorage.model.candidate import Candidate
from moorage.model.resource import Ownership
from moorage.sim.rules import QuotaRule, StockRule
from tests.aws.driver import (
    EAST,
    G5,
    G6,
    MODEL,
    NEW_MODEL,
    TERRITORY,
    WEST,
    Driver,
    effects,
    endpoint,
    on,
    raising,
    want,
)

A, B = {"name": "a"}, {"name": "b"}
CONFIG = "sagemaker.endpoint_config"
OUTAGE = {"status": 500, "message": "Could not find endpoint"}


async def scale_to(aws, count):
    capacity = [{"VariantName": "AllTraffic", "DesiredInstanceCount": count}]
    await aws.call(
        "sagemaker",
        "UpdateEndpointWeightsAndCapacities",
        EndpointName="demo-chat",
        DesiredWeightsAndCapacities=capacity,
    )
    aws.sim.skip(400)


async def test_from_nothing_to_serving_and_back(aws, sim):
    observed = await aws.converge(want(endpoint(instances=2)))
    assert (observed.phase, observed.delivered, observed.note) == (
        "ready",
        True,
        "2 of 2 instances running",
    )
    assert (observed.ref.candidate.as_json(), observed.ref.gpus) == (
        {"region": EAST, "instance_type": G5},
        2,
    )
    assert (observed.outputs["gpu"], observed.outputs["variant"]) == ("nvidia-a10g", "AllTraffic")
    assert "invoke-endpoint --region us-east-1 --endpoint-name demo-chat" in observed.commands[0]
    assert len(sim.ledger.created()) == 3

    stateless = Driver(sim)
    (found,) = await stateless.endpoints.discover(TERRITORY, "demo")
    await stateless.remove(found)
    assert sim.ledger.live() == []


async def test_a_stockout_is_quiet_and_then_failed(aws, sim):
    sim.scenario.stock.append(StockRule(type=G5))
    sim.scenario.durations.visibility = 0
    desired = want(endpoint())
    ref = await aws.first_option(desired)
    await aws.endpoints.create(desired, ref)
    for observed in [await aws.endpoints.observe(ref, desired) for _ in range(2)]:
        assert (observed.phase, observed.quiet, observed.delivered) == ("pending", True, False)
        assert observed.status == await aws.endpoints.watch(ref, 0)
    with raising("conflict"):
        await aws.endpoints.delete(ref)
    assert (await aws.converge(desired)).error.class_ == "stockout"


async def test_a_refused_create_leaves_parts_that_are_found_and_swept(aws, sim):
    sim.scenario.quota.append(QuotaRule(metric=G5, limit=0))
    with raising("quota"):
        await aws.converge(want(endpoint(name="exact")))
    (orphan,) = await Driver(sim).endpoints.discover(TERRITORY, "demo")
    await aws.endpoints.delete_orphans(orphan.with_ownership(Ownership(stack="rival", key="chat")))
    assert len(sim.ledger.live()) == 2
    await aws.endpoints.delete_orphans(orphan)
    assert sim.ledger.live() == []


async def test_preflight_refuses_only_what_is_plainly_over_quota(aws, sim):
    sim.scenario.quota.append(QuotaRule(metric=G5, place=EAST, limit=1))
    desired = want(endpoint(instances=2, candidates=[on(G5, G6), on(G5, region=WEST)]))

    async def refused():
        return [bool(option.refusal) for option in await aws.endpoints.offerings(desired, 1)]

    assert await refused() == [True, False, False]
    asked = len(sim.ledger.calls)
    sim.inject("*:ListServiceQuotas", error=OUTAGE)
    assert await refused() == [False, False, False]
    again = [call.place for call in sim.ledger.calls[asked:] if "ListServiceQuotas" in call.name]
    assert again == [EAST]
    assert await refused() == [True, False, False]


@pytest.mark.parametrize("call", ["ListEndpoints", "DescribeEndpoint", "ListTags"])
async def test_a_failed_read_is_never_absence(aws, sim, call):
    observed = await aws.converge(want(endpoint()))
    sim.inject(f"sagemaker:{call}", error=OUTAGE)
    with raising("internal"):
        await Driver(sim).endpoints.observe(observed.ref, want(endpoint()))


async def test_a_new_image_keeps_the_scaled_count_but_an_edited_count_holds(aws, sim):
    await aws.converge(want(endpoint(instances=2)))
    await scale_to(aws, 4)
    rollout = {"strategy": "rolling"}
    observed = await aws.converge(want(endpoint(instances=2, model=NEW_MODEL, rollout=rollout)))
    assert observed.note == "4 of 4 instances running"
    assert "RollingUpdatePolicy" in aws.body("sagemaker.endpoint")["LastDeploymentConfig"]
    assert len(sim.ledger.live()) == 3

    edited = want(endpoint(instances=3, model=NEW_MODEL))
    assert effects(await aws.endpoints.observe(observed.ref, edited)) == {"instances": "disruptive"}
    assert (await aws.converge(edited)).note == "3 of 3 instances running"


async def test_each_edit_is_named_as_in_the_file_and_takes_effect(aws):
    fields = {"variants": [A], "candidates": on("ml.m5.large")}
    ref = (await aws.converge(want(endpoint(**fields)))).ref
    for edit, field, effect in [
        ({"model": NEW_MODEL}, "model.image", "harmless"),
        ({"model": NEW_MODEL | {"data": "s3://m/w/"}}, "model.data", "harmless"),
        ({"model": NEW_MODEL | {"data": "s3://m/w.tar.gz"}}, "model.data", "harmless"),
        ({"instances": 2}, "instances", "harmless"),
        ({"instances": 1}, "instances", "disruptive"),
        ({"startup_timeout": "20m"}, "startup_timeout", "harmless"),
        ({"volume_gb": 50}, "volume_gb", "harmless"),
        ({"volume_gb": None}, "volume_gb", "harmless"),
        ({"api": {"KmsKeyId": "key"}}, "api.KmsKeyId", "harmless"),
        ({"api": {}}, "api.KmsKeyId", "harmless"),
        ({"tags": {"team": "ml"}}, "tags.team", "harmless"),
        ({"tags": {}}, "tags.team", "harmless"),
        ({"variants": [A, B]}, "variants.b", "harmless"),
        ({"variants": [A, B | {"weight": 3}]}, "variants.b.weight", "harmless"),
        ({"variants": [B | {"weight": 3}]}, "variants.a", "disruptive"),
    ]:
        fields |= edit
        desired = want(endpoint(**fields))
        assert effects(await aws.endpoints.observe(ref, desired)) == {field: effect}
        assert (await aws.converge(desired)).changes == []
    assert aws.body("sagemaker.endpoint")["ProductionVariants"][0]["CurrentWeight"] == 3


async def test_a_rollback_is_a_fault_that_the_next_update_forgets(aws, sim):
    await aws.converge(want(endpoint()))
    serving = aws.names(CONFIG)
    sim.scenario.aws.broken_images.append("*:2")
    observed = await aws.converge(want(endpoint(model=NEW_MODEL)))
    assert (observed.phase, observed.error.class_) == ("ready", "invalid")
    assert aws.names(CONFIG) == serving

    assert (
        await aws.endpoints.observe(observed.ref, want(endpoint(tags={"a": "b"})))
    ).error is None
    assert (await aws.converge(want(endpoint(instances=2)))).changes == []


async def test_a_sweep_spares_what_is_being_deployed(aws, sim):
    ref = (await aws.converge(want(endpoint()))).ref
    sim.scenario.durations.visibility = 0
    desired = want(endpoint(model=NEW_MODEL))
    observed = await aws.endpoints.observe(ref, desired)
    await aws.endpoints.update(desired, observed, observed.changes)
    await aws.endpoints.delete_orphans(ref)
    assert len(sim.ledger.live()) == 5
    observed = await aws.endpoints.observe(ref, desired)
    assert (observed.phase, observed.changes) == ("pending", [])


async def test_it_stays_while_among_the_candidates_and_is_retyped_in_place_once_pinned(aws):
    ref = (await aws.converge(want(endpoint()))).ref

    async def changes(*candidates):
        desired = want(endpoint(candidates=list(candidates)))
        return effects(await aws.endpoints.observe(ref, desired))

    assert await changes(on(G6, region=WEST), on(G6, G5)) == {}
    assert await changes(on(G6)) == {"instance_type": "replace"}
    assert await changes(on(G5, region=WEST)) == {"region": "replace"}

    pinned = want(
        endpoint(candidates=on(G6)), candidate=Candidate(region=EAST, instance_types=[G6])
    )
    observed = await aws.endpoints.observe(ref, pinned)
    assert [(c.effect, c.suspends) for c in observed.changes] == [("disruptive", True)]
    assert observed.ref.candidate.instance_types == (G5,)
    assert (await aws.converge(pinned)).outputs["instance_type"] == G6


async def test_pools_report_the_type_that_won(aws, sim):
    sim.scenario.stock.append(StockRule(type=G5))
    observed = await aws.converge(want(endpoint(candidates=on(G5, G6, pooled=True))))
    assert observed.outputs["instance_type"] == G6


async def test_adoption_compares_content_and_spares_what_is_not_ours(aws, sim):
    sim.scenario.durations.visibility = 0
    container = {"Image": MODEL["image"], "Mode": "SingleModel"}
    model = {"ModelName": "m", "ExecutionRoleArn": MODEL["role"], "Containers": [container]}
    variant = {"VariantName": "AllTraffic", "ModelName": "m", "InstanceType": G5}
    variant |= {"InitialInstanceCount": 1, "InitialVariantWeight": 1.0}
    config = {"EndpointConfigName": "c"}
    await aws.call("sagemaker", "CreateModel", **model)
    await aws.call("sagemaker", "CreateEndpointConfig", ProductionVariants=[variant], **config)
    theirs = [{"Key": "owner", "Value": "them"}]
    await aws.call("sagemaker", "CreateEndpoint", EndpointName="old", Tags=theirs, **config)
    sim.skip(700)

    desired = want(endpoint(name="old"))
    (home,) = await aws.endpoints.known_refs(desired, 1)
    observed = await aws.endpoints.observe(home, desired)
    assert (observed.ref.ownership, observed.changes) == (None, [])
    for ownership in (
        Ownership(stack="demo", key="chat", protect=True),
        Ownership(stack="demo", key="chat"),
    ):
        await aws.endpoints.set_ownership(home, ownership)
        assert (await aws.endpoints.observe(home, None)).ref.ownership == ownership
    await aws.remove((await aws.converge(want(endpoint(name="old", model=NEW_MODEL)))).ref)
    assert aws.names("*") == ["c", "m"]


async def test_what_is_released_keeps_its_parts(aws, sim):
    ref = (await aws.converge(want(endpoint(tags={"team": "ml"})))).ref
    await aws.endpoints.set_ownership(ref, None)
    assert aws.body("sagemaker.endpoint")["Tags"] == [{"Key": "team", "Value": "ml"}]
    await aws.remove(ref)
    assert len(sim.ledger.live()) == 2
    assert await aws.endpoints.discover(TERRITORY, None) == []
