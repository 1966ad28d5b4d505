import pytest

from moorage.activities.providers.gcp.iam.policies import Policies
from moorage.model.errors import CloudError
from moorage.model.resource import Ownership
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
    [home] = await google.kind(account()).known_refs(account(), 1)
    assert await google.kind(home).observe(home, None) is None
    ref = await google.start(account())
    with pytest.raises(CloudError) as raised:
        await google.kind(ref).observe(ref, None)
    assert raised.value.info.class_ == "not_ready"
    assert (await google.settle(ref, account())).ref == ref


async def test_only_its_own_grants_are_revoked_and_with_no_stored_state(google, sim):
    observed = await google.up(account(roles=[VIEWER, WRITER], display_name="Old"))
    theirs = {(THEIRS, f"serviceAccount:{observed.outputs['email']}")}
    await Policies(google.registry.client("gcp")).edit(f"projects/{PROJECT}", theirs, set())
    google.restart()
    fewer = account(roles=VIEWER, display_name="New", description="Runs nodes")
    assert effects(await google.look(observed, fewer)) == {
        "display_name": "harmless",
        "description": "harmless",
        f"roles.{WRITER}": "disruptive",
    }
    await google.settle(observed.ref, fewer)
    assert granted(sim) == {VIEWER, THEIRS}
    await google.down(observed)
    assert sim.ledger.live() == []


async def test_workload_identity_waits_for_the_first_cluster(google, sim):
    desired = account(workload_identity="ml/trainer")
    observed = await google.settle(await google.start(desired), None)
    observed = await google.look(observed, desired)

    async def refusal():
        with pytest.raises(CloudError) as raised:
            await google.kind(desired).update(desired, observed, observed.changes)
        return raised.value.info.class_

    assert await refusal() == "not_ready"
    await google.start(want("gke.cluster", "main", locations="us-central1-a"))
    assert await refusal() == "conflict"
    await google.settle(observed.ref, desired)
    assert granted(sim) == {"roles/iam.workloadIdentityUser"}
    await google.settle(observed.ref, account())
    assert granted(sim) == set()


@pytest.mark.parametrize(
    "desired",
    [
        account(description="Mine"),
        want("gcp.address", "ip", description="Mine"),
        want("gcp.address", "ip", region="us-east4", api={"labels": {"team": "ml"}}),
        want("gke.cluster", "main", locations="us-east4-a", labels={"team": "ml"}),
    ],
    ids=["account", "global address", "regional address", "cluster"],
)
async def test_a_mark_is_found_changed_and_released(google, sim, desired):
    observed, kind = await google.up(desired), google.kind(desired)
    assert await kind.discover(TERRITORY, "demo") == [observed.ref]
    mark = Ownership(stack="demo", key=desired.key, expires=1800000000, protect=True, adopted=True)
    assert (await google.set_ownership(observed, mark)).ref.ownership == mark
    assert (await google.set_ownership(observed, None)).ref.ownership is None
    assert await kind.discover(TERRITORY, "demo") == []
    assert effects(await google.look(observed, desired)) == {}
    await google.down(observed)
    assert sim.ledger.live() == []


async def test_an_address_whose_operation_fails_says_why(google, sim):
    sim.scenario.quota.append(QuotaRule(metric="STATIC_ADDRESSES", limit=0))
    desired = want("gcp.address", "ip")
    with pytest.raises(CloudError) as raised:
        await google.do(google.kind(desired).create, desired, await google.start(desired))
    assert raised.value.info.class_ == "quota"
