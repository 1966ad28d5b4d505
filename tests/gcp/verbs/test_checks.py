"""What is said about the credentials before anything is created."""

import pytest

from moorage.activities.providers.gcp import permissions
from moorage.activities.providers.gcp.provider import PROVIDER
from moorage.model.graph import CloudIdentity
from tests.gcp.verbs.driver import PROJECT, want


@pytest.mark.parametrize(
    ("wait", "simulated", "warns"),
    [("2h", False, True), ("10m", False, False), ("2h", True, False)],
)
async def test_a_bare_token_is_warned_of_before_a_long_wait(google, wait, simulated, warns):
    spec = want("gke.cluster", "main", locations="us-east1", placement={"wait": wait}).spec
    identity = CloudIdentity(project=PROJECT, simulated=simulated)

    findings = await google.registry.checks(PROVIDER, identity, {"main": spec}).access(["main"])

    assert [(each.keys, each.blocks) for each in findings] == [(["main"], False)] * warns
    assert all(str(each).startswith("CLOUDSDK_AUTH_ACCESS_TOKEN lasts") for each in findings)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, ("globalAddresses.create", "globalAddresses.delete")),
        (
            {"api": {"addressType": "INTERNAL"}},
            ("globalAddresses.createInternal", "globalAddresses.deleteInternal"),
        ),
        (
            {"region": "us-east1", "api": {"address_type": "INTERNAL"}},
            ("addresses.createInternal", "addresses.deleteInternal"),
        ),
    ],
)
def test_an_internal_address_has_permissions_of_its_own(fields, expected):
    calls = permissions.needed_calls(want("gcp.address", "ip", **fields).spec)
    needed = [name for call, name in calls.items() if call.endswith((".insert", ".delete"))]
    assert sorted(needed) == [f"compute.{name}" for name in expected]
    assert permissions.roles_for(needed) == ["roles/compute.publicIpAdmin"]


def test_an_account_with_no_grants_needs_no_role_that_reads_every_policy():
    calls = permissions.all_calls([want("gcp.service_account", "nodes").spec])
    assert [role for role in permissions.roles_for(calls.values()) if "/iam." in role] == [
        "roles/iam.roleViewer",
        "roles/iam.serviceAccountAdmin",
        "roles/iam.serviceAccountViewer",
    ]
