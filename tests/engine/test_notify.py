"""The webhook hears what someone who waits overnight needs to know."""

import pytest

from moorage.sim import Scenario, Simulator
from tests.support.stacks import address, endpoint, out, stack
from tests.support.temporal import histories
from tests.support.waiting import until
from tests.support.webhook import events
from tests.support.world import World


@pytest.mark.slow
async def test_each_outcome_is_posted_and_retried_and_the_clouds_words_stay_text(world, hook):
    top = {"notify": hook.url}
    hook.answers = [503]
    await world.ready(stack(top=top, a=address()))
    assert [body["text"] for body in hook.heard] == ["moorage: t is ready"] * 2
    assert hook.heard[0]["id"] == hook.heard[1]["id"]

    world.set(stock=out("*", type="ml.*"))
    await world.up(stack(top=top, a=address(), chat=endpoint()))
    refusal = {"status": 403, "message": "Denied <!channel> \x1b[31m"}
    world.sim.inject("globalAddresses.insert", error=refusal)
    await world.up(stack(top=top, a=address(), b=address()))
    await world.start(stack(top=top, b=address()))
    await until(lambda: len(hook.heard) == 5)

    assert events(hook)[2:] == ["no_capacity", "failed", "needs_approval"]
    assert "Denied &lt;!channel&gt;  [31m" in hook.heard[3]["text"]
    assert "moorage approve t" in hook.heard[4]["text"]


@pytest.mark.slow
async def test_expiry_and_stuck_clean_up_are_told_once(world, hook):
    webhook = {"url": hook.url, "events": ["expiring", "stuck"]}
    world.set(stock=out("*", type="ml.*"))
    denied = {"status": 400, "code": "AccessDeniedException", "message": "Not authorized."}
    world.sim.inject("sagemaker:DeleteEndpoint", error=denied)

    await world.up(stack(top={"notify": webhook, "ttl": "4s"}, chat=endpoint()))
    await world.report_when("t", lambda report: report.outcome == "deleted")
    await until(lambda: len(hook.heard) >= 2)

    assert sorted(events(hook)) == ["expiring", "stuck"]
    assert world.ledger.live() == []


async def test_a_secret_url_is_posted_to_and_stays_out_of_history(temporal, hook):
    hook.answers = [503]
    with Simulator(Scenario.quick()) as sim:
        async with World(temporal, sim, {"MOORAGE_SECRET_HOOK": hook.url}) as world:
            await world.ready(stack(top={"notify": "${secret.HOOK}"}, a=address()))
            history = await histories(world.client, once_they_hold=b"the webhook answered 503")

    assert events(hook) == ["ready", "ready"]
    assert hook.url.removeprefix("http://").encode() not in history


async def test_a_webhook_that_refuses_is_a_warning_and_not_a_failure(world, hook):
    hook.answers = [404]

    report = await world.ready(stack(top={"notify": hook.url}, a=address()))

    assert report.warnings == ["the webhook was not told: the webhook answered 404"]
