import pytest

from moorage.activities.providers.gcp.iam.policies import Policies
from moorage.model.errors import CloudError
from moorage.model.resource import Mark
from moorage.sim import QuotaRule
from tests.gcp.verbs.driver import PROJECT, TERRITORY, effects, want

VIEWER, WRITER, THEIRS = "roles/viewer", "roles/logging.logWriter", "roles/browser"


def account(**fields):
    return want("gcp.service_account", "nodes", **fields)


def granted(sim):
    return {binding.body["role"] for binding in sim.ledger.live("gcp.role_binding")}


@pytest.mark.parametrize("status", [403, 404])
async def test_a_new_account_is_not_absent_while_it_is_invisible(google, sim, status):
    sim.scenario.gcp.unseen_account_status = status
    [home] = await google.kind(account()).homes(account(), 1)
    assert await google.kind(home).observe(home, None) is None
    handle = await google.start(account())
    with pytest.raises(CloudError) as raised:
        await google.kind(handle).observe(handle, None)
    assert raised.value.fault.class_ == "not_ready"
    assert (await google.settle(handle, account())).handle == handle


async def test_only_its_own_grants_are_revoked_and_with_no_stored_state(google, sim):
    seen = await google.up(account(roles=[VIEWER, WRITER], display_name="Old"))
    theirs = {(THEIRS, f"serviceAccount:{seen.outputs['email']}")}
    await Policies(google.registry.cloud("gcp")).edit(f"projects/{PROJECT}", theirs, set())
    google.restart()
    fewer = account(roles=VIEWER, display_name="New", description="Runs nodes")
    assert effects(await google.look(seen, fewer)) == {
        "display_name": "harmless",
        "description": "harmless",
        f"roles.{WRITER}": "disruptive",
    }
    await google.settle(seen.handle, fewer)
    assert granted(sim) == {VIEWER, THEIRS}
    await google.down(seen)
    assert sim.ledger.live() == []


async def test_workload_identity_waits_for_the_first_cluster(google, sim):
    wanted = account(workload_identity="ml/trainer")
    seen = await google.settle(await google.start(wanted), None)
    seen = await google.look(seen, wanted)

    async def refusal():
        with pytest.raises(CloudError) as raised:
            await google.kind(wanted).update(wanted, seen, seen.changes)
        return raised.value.fault.class_

    assert await refusal() == "not_ready"
    await google.start(want("gke.cluster", "main", locations="us-central1-a"))
    assert await refusal() == "conflict"
    await google.settle(seen.handle, wanted)
    assert granted(sim) == {"roles/iam.workloadIdentityUser"}
    await google.settle(seen.handle, account())
    assert granted(sim) == set()


@pytest.mark.parametrize(
    "wanted",
    [
        account(description="Mine"),
        want("gcp.address", "ip", description="Mine"),
        want("gcp.address", "ip", region="us-east4", api={"labels": {"team": "ml"}}),
        want("gke.cluster", "main", locations="us-east4-a", labels={"team": "ml"}),
    ],
    ids=["account", "global address", "regional address", "cluster"],
)
async def test_a_mark_is_found_changed_and_released(google, sim, wanted):
    seen, kind = await google.up(wanted), google.kind(wanted)
    assert await kind.discover(TERRITORY, "demo") == [seen.handle]
    mark = Mark(stack="demo", key=wanted.key, expires=1800000000, protect=True, adopted=True)
    assert (await google.mark(seen, mark)).handle.mark == mark
    assert (await google.mark(seen, None)).handle.mark is None
    assert await kind.discover(TERRITORY, "demo") == []
    assert effects(await google.look(seen, wanted)) == {}
    await google.down(seen)
    assert sim.ledger.live() == []


async def test_an_address_whose_operation_fails_says_why(google, sim):
    sim.scenario.quota.append(QuotaRule(metric="STATIC_ADDRESSES", limit=0))
    wanted = want("gcp.address", "ip")
    with pytest.raises(CloudError) as raised:
        await google.do(google.kind(wanted).create, wanted, await google.start(wanted))
    assert raised.value.fault.class_ == "quota"
