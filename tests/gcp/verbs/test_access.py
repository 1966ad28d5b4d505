"""Which endpoint of a cluster is used, how it is trusted, and as whom. None is called."""

import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from moorage.activities.providers.gcp.connection import Connection
from moorage.activities.providers.gcp.gke.access import GkeAccess
from moorage.activities.providers.kubernetes.auth import Authenticator
from moorage.activities.providers.kubernetes.errors import NoApiServer
from moorage.model.errors import CloudError
from tests.gcp.verbs.driver import want


async def cluster_with(google, ip, external):
    config = {"ipEndpointsConfig": ip, "dnsEndpointConfig": {"allowExternalTraffic": external}}
    api = {"controlPlaneEndpointsConfig": config}
    made = await google.up(want("gke.cluster", "main", locations="us-central1-a", api=api))
    return google.kind(made.ref).cloud, made.ref.location.replace(cluster=made.ref.name)


@pytest.mark.parametrize(
    ("ip", "external", "by_name"),
    [
        ({"enabled": False}, True, True),
        ({"enabled": True, "enablePublicEndpoint": False}, True, True),
        ({"enabled": True, "enablePublicEndpoint": False}, False, False),
        ({"enabled": True}, True, False),
    ],
)
async def test_the_dns_endpoint_stands_in_for_a_public_address(google, ip, external, by_name):
    endpoint = await GkeAccess().endpoint(*await cluster_with(google, ip, external))
    assert endpoint.server.endswith(".gke.invalid") == endpoint.publicly_trusted == by_name


async def test_it_is_verified_by_the_system_and_never_called_when_simulated(google, sim):
    cloud, location = await cluster_with(google, {"enabled": False}, True)
    found = (await Authenticator({}, lambda _: cloud).find(location)).configuration
    assert (found.verify_ssl, found.ca_cert_data, found.ssl_ca_cert) == (True, None, None)
    with pytest.raises(NoApiServer):
        await Authenticator(sim.environment(), lambda _: cloud).find(location)


async def endpoint_during(google, sim, operation, place="us-central1-a"):
    ref = (await google.up(want("gke.cluster", "main", locations=place))).ref
    sim.gcp.maintain(ref.name, operation, 3600)
    return await GkeAccess().endpoint(
        google.kind(ref).cloud, ref.location.replace(cluster=ref.name)
    )


@pytest.mark.parametrize("operation", ["UPGRADE_MASTER", "RESIZE_CLUSTER", "REPAIR_CLUSTER"])
async def test_requests_wait_for_a_zonal_control_plane(google, sim, operation):
    endpoint = await endpoint_during(google, sim, operation)
    with pytest.raises(CloudError, match=operation) as refused:
        await endpoint.authorization()
    assert (refused.value.info.class_, endpoint.state) == ("conflict", "serving")
    sim.skip(3601)
    assert await endpoint.authorization() == "Bearer simulated"


@pytest.mark.parametrize(
    ("operation", "place"), [("UPGRADE_MASTER", "us-east1"), ("UPGRADE_NODES", "us-east1-b")]
)
async def test_they_do_not_wait_for_one_that_stays_up(google, sim, operation, place):
    endpoint = await endpoint_during(google, sim, operation, place)
    assert await endpoint.authorization() == "Bearer simulated"


async def test_nor_if_the_operations_cannot_be_read(google, sim):
    sim.inject("operations.list", error={"status": 403, "message": "No."}, times="always")
    endpoint = await endpoint_during(google, sim, "UPGRADE_MASTER")
    assert await endpoint.authorization() == "Bearer simulated"


def test_a_key_file_signs_in_with_its_email(tmp_path, sim):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "ci@example.com", "project_id": "p"}
    file = tmp_path / "key.json"
    file.write_text(json.dumps(account | {"private_key": key.decode(), "token_uri": sim.url}))
    scopes = Connection({"GOOGLE_APPLICATION_CREDENTIALS": str(file)}).credentials().scopes
    assert [scope.rpartition("/")[2] for scope in scopes] == ["cloud-platform", "userinfo.email"]
