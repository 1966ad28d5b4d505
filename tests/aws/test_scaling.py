import asyncio

import pytest

from tests.aws.driver import (
    BURST,
    CPU,
    EAST,
    LOAD,
    NIGHT,
    TERRITORY,
    WEST,
    Driver,
    effects,
    endpoint,
    raising,
    scaling,
    want,
)

AAS = "application-autoscaling"
ADDRESS = {
    "ServiceNamespace": "sagemaker",
    "ResourceId": "endpoint/demo-chat/variant/AllTraffic",
    "ScalableDimension": "sagemaker:variant:DesiredInstanceCount",
}


@pytest.fixture
async def scale(aws):
    """Makes what is desired of a scaling resource on an endpoint that serves."""
    parent = (await aws.converge(want(endpoint()))).outputs
    return lambda **fields: want(scaling(**fields), "scale", parent=parent)


def existing(name="demo-chat", region=EAST, **fields):
    return want(scaling(endpoint={"name": name, "region": region}, **fields), "scale")


async def test_everything_is_made_and_is_removed_with_no_stored_state(aws, sim, scale):
    desired = scale(policies=[LOAD, CPU, BURST], schedules=NIGHT)
    await aws.converge(desired)
    assert aws.names("scaling.policy") == ["burst", "cpu", "load"]
    alarm = aws.body("cloudwatch.alarm")
    assert alarm["AlarmActions"][0].endswith("policyName/burst")
    assert {"Name": "EndpointName", "Value": "demo-chat"} in alarm["Dimensions"]

    stateless = Driver(sim)
    (found,) = await stateless.scaling.discover(TERRITORY, "demo")
    assert (await stateless.scaling.observe(found, desired)).changes == []
    sim.scenario.aws.deregistered_target_lingers = True
    await stateless.scaling.delete(found)
    assert await stateless.scaling.observe(found, None) is None
    await stateless.scaling.delete(found)
    assert len(sim.ledger.live()) == 3


async def test_an_empty_read_back_is_not_yet_and_a_second_create_is_refused(aws, sim, scale):
    desired = scale(policies=LOAD)
    ref = await aws.first_option(desired)
    await aws.scaling.create(desired, ref)
    observed = await aws.scaling.observe(ref, desired)
    assert (observed.phase, observed.status) == ("pending", await aws.scaling.watch(ref, 0))
    assert (await aws.scaling.observe(ref, None)).ref.ownership == ref.ownership
    with raising("already_exists"):
        await Driver(sim).scaling.create(desired, ref)
    assert (await aws.converge(desired)).ref.ownership == ref.ownership


async def made_here_and_seen_elsewhere(aws, sim, desired):
    """As when another worker takes over the activity after the create."""
    ref, other = await aws.first_option(desired), Driver(sim)
    ref.ownership.uid = "a"
    await aws.scaling.create(desired, ref)
    sim.skip(600)
    assert (await other.scaling.observe(ref, desired)).phase == "ready"
    return ref, other


async def test_a_plan_does_not_wait_for_a_target_that_has_come_and_gone(aws, sim, scale):
    desired = scale(policies=LOAD)
    ref, other = await made_here_and_seen_elsewhere(aws, sim, desired)
    await other.scaling.delete(ref)

    [named] = await aws.scaling.known_refs(desired, 1)
    assert await aws.scaling.observe(named, desired) is None


async def test_a_delete_sees_protection_that_was_added_since_the_create(aws, sim, scale):
    ref, other = await made_here_and_seen_elsewhere(aws, sim, scale(policies=LOAD))
    await other.scaling.set_ownership(ref, ref.ownership.model_copy(update={"protect": True}))

    assert (await aws.scaling.observe(ref, None)).ref.ownership.protect


async def test_each_edit_is_named_as_in_the_file_and_takes_effect(aws, sim, scale):
    fields = {"policies": [LOAD]}
    ref = (await aws.converge(scale(**fields))).ref
    renamed, stepped = LOAD | {"name": "busy"}, BURST | {"name": "busy"}
    paused = {"SuspendedState": {"DynamicScalingInSuspended": True}}
    zoned = NIGHT | {"timezone": "Asia/Tokyo", "api": {"StartTime": "2030-01-01T09:00:00+09:00"}}
    for edit, expected in [
        ({"max": 6}, {"max": "harmless"}),
        ({"min": 2, "max": 3}, {"min": "harmless", "max": "disruptive"}),
        ({"api": paused}, {"api.SuspendedState": "harmless"}),
        ({"api": {}}, {"api.SuspendedState": "harmless"}),
        ({"policies": LOAD | {"scale_in": False}}, {"policies.load": "harmless"}),
        ({"policies": renamed}, {"policies.load": "disruptive", "policies.busy": "harmless"}),
        ({"policies": stepped}, {"policies.busy": "harmless"}),
        ({"policies": stepped | {"alarm": {"above": 95}}}, {"policies.busy": "harmless"}),
        ({"policies": []}, {"policies.busy": "disruptive"}),
        ({"schedules": zoned}, {"schedules.night": "harmless"}),
        ({"schedules": NIGHT}, {"schedules.night": "harmless"}),
        ({"schedules": []}, {"schedules.night": "disruptive"}),
    ]:
        fields |= edit
        sim.skip(400)
        observed = await Driver(sim).scaling.observe(ref, scale(**fields))
        assert effects(observed) == expected
        await aws.scaling.update(scale(**fields), observed, observed.changes)
    assert (await aws.scaling.observe(ref, scale(**fields))).changes == []
    assert len(sim.ledger.live()) == 4


async def test_others_policies_are_left_and_a_deleted_one_of_ours_is_drift(aws, sim, scale):
    ref = (await aws.converge(scale(policies=LOAD))).ref
    steps = [{"MetricIntervalLowerBound": 0, "ScalingAdjustment": 1}]
    theirs = {"AdjustmentType": "ChangeInCapacity", "StepAdjustments": steps}
    request = {"PolicyName": "theirs", "StepScalingPolicyConfiguration": theirs}
    await aws.call(AAS, "PutScalingPolicy", **request, **ADDRESS)
    await aws.call(AAS, "DeleteScalingPolicy", PolicyName="load", **ADDRESS)
    sim.skip(60)
    observed = await aws.scaling.observe(ref, scale(policies=LOAD))
    assert effects(observed) == {"policies.load": "harmless"}
    await aws.converge(scale(policies=LOAD))
    assert aws.names("scaling.policy") == ["load", "theirs"]


async def test_a_removal_that_is_held_back_stays_noted(aws, scale):
    ref = (await aws.converge(scale(policies=LOAD))).ref
    observed = await aws.scaling.observe(ref, scale(max=5))
    await aws.scaling.update(
        scale(max=5), observed, [c for c in observed.changes if c.field == "max"]
    )
    observed = await aws.scaling.observe(ref, scale(max=5))
    assert effects(observed) == {"policies.load": "disruptive"}


async def test_a_bound_that_a_schedule_moved_is_no_difference_but_an_edit_is(aws, scale):
    ref = (await aws.converge(scale(schedules=NIGHT))).ref
    await aws.call(AAS, "RegisterScalableTarget", MinCapacity=2, **ADDRESS)
    assert effects(await aws.scaling.observe(ref, scale(schedules=NIGHT))) == {}
    edited = scale(schedules=NIGHT, min=3)
    assert effects(await aws.scaling.observe(ref, edited)) == {"min": "harmless"}
    aws.sim.skip(400)
    assert (await aws.converge(scale(schedules=NIGHT, max=5))).note == "scales between 2 and 5"


async def test_another_place_is_a_replacement(aws, scale):
    ref = (await aws.converge(scale())).ref
    observed = await aws.scaling.observe(ref, existing("other", WEST, variant="b"))
    assert effects(observed) == dict.fromkeys(["region", "endpoint", "variant"], "replace")


async def test_alarms_that_outlive_their_endpoint_are_found_and_swept(aws, sim, scale):
    await aws.converge(scale(policies=BURST))
    await aws.remove((await aws.converge(want(endpoint()))).ref)
    (orphan,) = await aws.scaling.discover(TERRITORY, "demo")
    await aws.scaling.delete_orphans(orphan)
    assert sim.ledger.live() == []


async def test_release_unmarks_the_target_and_its_alarms(aws, scale):
    await aws.scaling.set_ownership((await aws.converge(scale(policies=BURST))).ref, None)
    assert not aws.body("scaling.target")["Tags"]
    assert not aws.body("cloudwatch.alarm")["Tags"]


async def test_each_slip_about_an_existing_endpoint_has_its_own_message(aws, scale):
    stack = {"chat": endpoint()}
    with raising("not_found", "`chat` does not exist in us-east-1; the stack's endpoint is `demo-"):
        await aws.scaling.require(existing("chat"), stack)
    with raising("not_found", "the stack's endpoint of that name is in us-east-1"):
        await aws.scaling.require(existing(region=WEST), stack)
    with raising("not_found", "has no variant `main`; it has `AllTraffic`"):
        await aws.scaling.require(existing(variant="main"), stack)
    await aws.scaling.require(existing(), stack)


async def test_it_waits_for_an_existing_endpoint_to_be_in_service(aws, sim):
    sim.scenario.durations.visibility = 0
    await aws.endpoints.create(want(endpoint()), await aws.first_option(want(endpoint())))
    with raising("conflict", "waiting for demo-chat to be InService"):
        await aws.scaling.create(existing(), await aws.first_option(existing()))
    assert (await aws.converge(existing())).outputs["variant"] == "AllTraffic"


async def test_twenty_endpoints_with_a_policy_each_take_about_two_hundred_calls(aws, sim):
    sim.scenario.durations.visibility = 0

    async def bring_up(kind, wanteds):
        handles = [await aws.first_option(desired) for desired in wanteds]

        def observe():
            return asyncio.gather(*map(kind.observe, handles, wanteds))

        await asyncio.gather(kind.discover(TERRITORY, "demo"), observe())  # The survey.
        await observe()
        await asyncio.gather(*map(kind.create, wanteds, handles))
        if (observed := await observe())[0].phase == "ready":
            return observed
        sim.skip(700)
        await asyncio.gather(*(kind.watch(ref, 0) for ref in handles))
        return await observe()

    served = await bring_up(aws.endpoints, [want(endpoint(), f"chat{n}") for n in range(20)])
    wanteds = [want(scaling(policies=LOAD), parent=each.outputs) for each in served]
    scaled = await bring_up(aws.scaling, wanteds)
    assert all(observed.phase == "ready" and not observed.changes for observed in served + scaled)
    assert len(sim.ledger.calls) <= 200
