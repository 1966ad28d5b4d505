"""Each error of the corpus, injected through the simulator, gets the behaviour of its class."""

import json
from collections import Counter

import pytest

from moorage.model.errors import CAPACITY_ERRORS, RETRYABLE, TERMINAL
from tests.support.shared import shared
from tests.support.stacks import ZONES, account, address, cluster, pool, stack
from tests.support.world import explain, outcomes


def corpus(classes):
    lines = shared("corpus/gcp-errors.jsonl").read_text().splitlines()
    return [case for case in map(json.loads, lines) if case["class"] in classes]


def effect(case):
    told = {"message": case["message"], "code": case["status"]}
    refusal = {"error": told | {"status": case["http_status"]}}
    return refusal if case["via"] == "http" else {"fail": told}


async def run(world, cases, **fault):
    """A pool with two zones for each case, whose create meets that case's error."""
    await world.ready(stack("theirs", main=cluster(name="shared")))
    for case in cases:
        world.sim.inject("nodePools.create", target=case["id"], **effect(case), **fault)
    theirs = {"name": "shared", "location": ZONES[0]}
    pools = {case["id"]: pool(ZONES[:2], cluster=theirs) for case in cases}
    # `replace` keeps the file's order. Otherwise one pool's stockout may steer a slower one away.
    return await world.up(stack(**pools), replace=list(pools))


def creates(world, case):
    """How many were sent to each zone."""
    calls = world.ledger.writes("nodePools.create")
    return Counter(call.place for call in calls if case["id"] in call.target)


@pytest.mark.slow
async def test_a_passing_fault_is_waited_out_in_the_same_zone(world):
    cases = corpus(RETRYABLE)

    report = await run(world, cases)

    assert report.outcome == "ready", explain(report)
    for case in cases:
        assert list(creates(world, case)) == ZONES[:1], case["id"]
        assert creates(world, case)[ZONES[0]] > 1, case["id"]


@pytest.mark.slow
async def test_a_shortage_fails_over_and_leaves_no_leftover(world):
    cases = corpus(CAPACITY_ERRORS)

    report = await run(world, cases, place=ZONES[0], times="always")

    assert report.outcome == "ready", explain(report)
    for case in cases:
        assert outcomes(report, case["id"]) == [case["class"], "placed"], case["id"]
    await world.cleaned("t")
    assert [each.place for each in world.gpu_pools()] == [ZONES[1]] * len(cases)


async def test_an_incurable_error_spares_the_other_candidates(world):
    cases = corpus(TERMINAL - {"already_exists"})

    report = await run(world, cases, times="always")

    assert report.outcome == "failed"
    for case in cases:
        assert outcomes(report, case["id"]) == [case["class"]], case["id"]
        assert list(creates(world, case)) == ZONES[:1], case["id"]
    await world.cleaned("t")
    assert world.gpu_pools() == []


async def test_a_name_that_is_taken_but_never_shows_is_reported(world):
    [case] = corpus({"already_exists"})
    await world.ready(stack("theirs", main=cluster(name="shared")))
    error = {"status": case["http_status"], "code": case["status"], "message": case["message"]}
    world.sim.inject("nodePools.create", times="always", error=error)

    theirs = {"name": "shared", "location": ZONES[0]}
    report = await world.up(stack(**{case["id"]: pool(cluster=theirs, timeout="1s")}))

    assert report.outcome == "failed"
    assert "to be visible" in report.resources[case["id"]].error.message
    assert creates(world, case) == {ZONES[0]: 1}


@pytest.mark.slow
async def test_an_unexplained_error_gets_a_few_tries_and_is_never_capacity(world):
    cases = corpus({"internal"})

    report = await run(world, cases, times="always")

    assert report.outcome == "failed"
    for case in cases:
        row = report.resources[case["id"]]
        assert (row.state, set(outcomes(report, case["id"]))) == ("failed", {"internal"})
        assert 1 < creates(world, case)[ZONES[0]] <= 6, case["id"]


@pytest.mark.slow
async def test_a_cluster_meets_each_of_its_errors_as_the_class_demands(world):
    async def meet(case):
        world.sim.inject(case["call"], **effect(case))
        report = await world.up(stack(case["id"], main=cluster(locations=ZONES[:2])))
        return report.outcome, outcomes(report, "main")

    for case in corpus(RETRYABLE | CAPACITY_ERRORS | TERMINAL | {"internal"}):
        if case["call"] == "clusters.create":
            outcome, attempts = await meet(case)
            assert outcome == ("failed" if case["class"] in TERMINAL else "ready"), case["id"]
            if case["class"] in CAPACITY_ERRORS | TERMINAL:
                assert attempts[0] == case["class"], case["id"]


@pytest.mark.slow
async def test_a_busy_policy_update_or_delete_is_waited_out(world):
    cases = [case for case in corpus({"conflict"}) if case["call"] != "nodePools.create"]
    for case in cases:
        world.sim.inject(case["call"], **effect(case))

    for labels in ({}, {"team": "ml"}):
        nodes = account(roles=["roles/viewer"])
        await world.ready(stack(nodes=nodes, main=cluster(), gpus=pool(labels=labels)))
    assert (await world.down("t")).outcome == "deleted"

    assert [fault.times for fault in world.sim.scenario.faults] == [0] * len(cases)
    assert world.ledger.live() == []


@pytest.mark.slow
async def test_a_label_write_that_is_repeated_with_an_old_fingerprint_is_no_denial(world):
    await world.ready(stack(ip=address(protect=True)))
    world.sim.inject("globalAddresses.get", stale=100, times=2)
    world.sim.inject("globalAddresses.setLabels", lose_reply=True)

    await world.ready(stack(ip=address(protect=False)))

    assert 412 in [call.status for call in world.ledger.writes("globalAddresses.setLabels")]
