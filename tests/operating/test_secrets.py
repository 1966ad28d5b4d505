import asyncio
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.activities.support.secrets import Secrets
from moorage.model.graph import RunOptions
from moorage.model.references import resolve
from moorage.runtime.client.stacks import Stacks
from moorage.stackfile.problems import InvalidStack
from moorage.stackfile.validation import parse
from tests.operating.workers import Worker
from tests.support.stacks import address, endpoint, model, stack
from tests.support.temporal import histories

# Every spelling of a planted value holds this, whatever is done to the rest.
TELLTALE = "pLaNtEd"
OLD, NEW = f'{TELLTALE}-old/"$${{a.b}}', f"{TELLTALE}-new+token"
CREDENTIALS = {
    name: f"{TELLTALE}-credential-{index}"
    for index, name in enumerate(
        ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "CLOUDSDK_AUTH_ACCESS_TOKEN"]
    )
}
SECRETS = Secrets({"MOORAGE_SECRET_HF": NEW, "MOORAGE_SECRET_PIN": "1234", "HOME": "/home/someone"})


def chat(value="${secret.HF}", **fields):
    return endpoint(model=model() | {"environment": {"TOKEN": value}}, **fields)


def deployed(sim):
    models = sim.ledger.live("sagemaker.model")
    return [each.body["PrimaryContainer"]["Environment"]["TOKEN"] for each in models]


@pytest.mark.slow
async def test_planted_values_reach_the_cloud_and_nothing_else(cli, sim, collector, client):
    cli.environ |= collector.environment | CREDENTIALS | {"MOORAGE_LOG": "details.log"}
    stacks, document = Stacks(client), stack(chat=chat(), ingress=address())

    async def up():
        return await (await stacks.up(document)).result()

    worker = await Worker(cli, "20s", MOORAGE_SECRET_HF=OLD).healthy()
    echo = f"cannot use {json.dumps(OLD)}, {quote(OLD)} or {' '.join(CREDENTIALS.values())}"
    sim.inject("sagemaker:CreateModel", error={"status": 503, "message": echo})
    sim.inject("sagemaker:CreateEndpoint", fail={"message": f"The container logged {OLD}."})
    sim.inject("globalAddresses.insert", error={"status": 400, "message": echo})
    refused = await up()
    assert refused.error is None
    assert "cannot use" in refused.resources["ingress"].error.message
    assert (await up()).outcome == "ready"
    assert deployed(sim) == [OLD]
    assert not (await stacks.plan(document)).pending
    log = await worker.stop()

    worker = await Worker(cli, "20s", MOORAGE_SECRET_HF=NEW).healthy()
    plan = await asyncio.to_thread(cli.run, "plan", cli.write(document), "--exit-code")
    assert plan.returncode == 4
    assert "model.environment.TOKEN" in plan.stdout
    assert (await up()).outcome == "ready"
    assert deployed(sim) == [NEW]
    log += await worker.stop()

    places = {
        "history": await histories(client, once_they_hold=b"The container logged (hidden)."),
        "telemetry": b"".join(body for _, body in collector.received),
        "log": log.encode(),
        "log file": (cli.folder / "details.log").read_bytes(),
        "plan": (plan.stdout + plan.stderr).encode(),
    }
    for place, content in places.items():
        assert b"(hidden)" in content, place
        assert TELLTALE.encode() not in content, place


async def test_a_missing_secret_stops_a_run_before_any_write_but_not_a_deletion(world):
    document = stack(chat=chat(), ingress=address())

    with pytest.raises(InvalidStack, match=r"environment\.TOKEN.*set MOORAGE_SECRET_HF"):
        await world.up(document)

    assert not world.ledger.created()
    run = await world.stacks.down(document, RunOptions(yes=True))
    assert (await run.result()).outcome == "deleted"


@pytest.mark.parametrize(
    "document",
    [
        stack(chat=endpoint(name="${secret.HF}")),
        stack(chat=endpoint(tags={"environment": "${secret.HF}"})),
        stack(chat=endpoint(candidates={"region": "us-east-1", "model": chat()["model"]})),
        stack("t", {"project": "${secret.HF}"}, ingress=address()),
    ],
)
def test_a_secret_is_refused_where_it_would_be_stored(document):
    with pytest.raises(InvalidStack, match=r"secret cannot be kept out|only a resource can"):
        parse(document)


def test_only_long_values_under_the_prefix_are_secrets():
    spec = {"a": "${secret.HOME}", "b": "${secret.PIN}", "c": "${secret.HF}"}

    assert [problem.path for problem in SECRETS.problems(spec, ())] == [("a",), ("b",)]


def test_an_escape_stays_text():
    spec = "$${secret.HF} ${a.b} ${secret.HF} ${HOME}"

    assert SECRETS.reveal(resolve(spec, {"a": {"b": 1}})) == f"${{secret.HF}} 1 {NEW} ${{HOME}}"


pieces = st.lists(st.sampled_from(["$", "{", "${", "secret.HF}", "${secret.HF}"])).map("".join)


@given(pieces, pieces)
def test_outputs_stay_text(one, other):
    filled = resolve("${a.one}${a.other}", {"a": {"one": one, "other": other}})

    assert SECRETS.reveal(filled) == one + other
