"""Each SageMaker and autoscaling error of the corpus gets the behaviour of its class."""

import asyncio
import json

import pytest

from moorage.model.errors import CAPACITY_ERRORS, RETRYABLE
from tests.aws.driver import EAST, G5, MODEL, NEW_MODEL, NIGHT, WEST, on
from tests.support.shared import shared
from tests.support.stacks import endpoint, scaling, stack
from tests.support.world import explain, outcomes

UPDATE, DELETE = "sagemaker:UpdateEndpoint", "sagemaker:DeleteEndpoint"
LISTING = "application-autoscaling:DescribeScalingPolicies"
"""One call may serve a whole region, and then names no target."""


def served(case, model=MODEL):
    """A stack of the case's own, with a second region to fall over to."""
    chat = endpoint(model=model, candidates=[on(G5), on(G5, region=WEST)])
    return stack(case["id"], chat=chat, load=scaling(schedules=NIGHT))


def inject(world, case, *, landed=False, **rule):
    """With `landed`, the write takes effect, and gets the answer that its resend would."""
    told = {"message": case["message"], "code": case["code"]}
    effect = {"error_after" if landed else "error": told | {"status": case["http_status"]}}
    effect = effect if case["via"] == "http" else {"fail": told}
    world.sim.inject(case["call"], **{"target": case["id"], "place": EAST} | rule, **effect)
    return world.sim.scenario.faults[-1]


def places(world, case, kind="sagemaker.endpoint"):
    return [each.place for each in world.ledger.live(kind) if case["id"] in each.name]


async def falls_over(world, case):
    inject(world, case, times="always")
    report = await world.ready(served(case))
    await world.cleaned(case["id"])
    assert outcomes(report, "chat") == [case["class"], "placed"]
    assert set(places(world, case, "*")) == {WEST}


async def is_waited_out(world, case):
    fault = inject(world, case, times=2, target="" if case["call"] == LISTING else case["id"])
    report = await world.ready(served(case))
    name = report.resources["chat"].outputs["name"]
    made = [each for each in world.ledger.created("sagemaker.endpoint") if each.name == name]
    each_one_listed = [case["class"]] * (len(made) - 1) + ["placed"]
    assert (fault.times, outcomes(report, "chat")) == (0, each_one_listed)
    assert places(world, case) == places(world, case, "scaling.target") == [EAST]


async def stops_there(world, case):
    inject(world, case, times="always")
    report = await world.up(served(case))
    await world.cleaned(case["id"])
    key = "chat" if case["call"].startswith("sagemaker") else "load"
    assert_failed_with(case, report, key)
    assert not [c for c in world.ledger.writes() if case["id"] in c.target and c.place == WEST]
    assert set(places(world, case, "*")) == (set() if key == "chat" else {EAST})
    assert places(world, case, "scaling.target") == []


async def carries_on_with_its_own_first_try(world, case):
    inject(world, case, landed=True)
    await world.ready(served(case))
    assert case["message"] in str([call.error for call in world.ledger.writes(case["call"])])
    assert places(world, case) == places(world, case, "scaling.target") == [EAST]


async def keeps_serving(world, case):
    await world.ready(served(case))
    inject(world, case, times="always")
    assert_failed_with(case, await world.up(served(case, NEW_MODEL)), "chat")
    assert len([call for call in world.ledger.writes(UPDATE) if case["id"] in call.target]) == 1
    assert not (await world.plan(served(case))).pending


async def is_still_removed(world, case):
    await world.ready(served(case))
    inject(world, case, landed=case["class"] == "not_found")
    report = await world.down(case["id"], yes=True)
    assert report.outcome == "deleted", explain(report)
    assert case["message"] in str([call.error for call in world.ledger.writes(DELETE)])
    assert places(world, case, "*") == []


def assert_failed_with(case, report, key):
    assert report.outcome == "failed", explain(report)
    assert report.resources[key].error.class_ == case["class"]
    assert case["message"] in report.resources[key].error.message


def behaviour(case):
    by_call = {UPDATE: keeps_serving, DELETE: is_still_removed}
    by_class = dict.fromkeys(CAPACITY_ERRORS, falls_over) | dict.fromkeys(RETRYABLE, is_waited_out)
    by_class |= {"invalid": stops_there, "denied": stops_there}
    by_class["already_exists"] = carries_on_with_its_own_first_try
    return by_call.get(case["call"]) or by_class[case["class"]]


@pytest.mark.slow
async def test_every_case_gets_its_behaviour(world):
    lines = shared("corpus/aws-errors.jsonl").read_text().splitlines()
    services = ("sagemaker:", "application-autoscaling:")
    cases = [case for case in map(json.loads, lines) if case["call"].startswith(services)]
    # These would reach the other stacks: a stockout is remembered, and a listing is shared.
    alone = [case for case in cases if case["call"] == LISTING]
    alone += [case for case in cases if case["class"] == "stockout"]

    for batch in ([case for case in cases if case not in alone], *([case] for case in alone)):
        runs = (behaviour(case)(world, case) for case in batch)
        results = await asyncio.gather(*runs, return_exceptions=True)
        failures = {case["id"]: why for case, why in zip(batch, results, strict=True) if why}
        assert batch
        assert not failures, "\n".join(f"{name}: {why!r}" for name, why in failures.items())
