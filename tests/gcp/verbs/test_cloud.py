import pytest

from moorage.activities.providers.gcp.client import Google
from moorage.activities.providers.gcp.settings import endpoint
from moorage.model.errors import CloudError
from moorage.model.graph import CloudIdentity
from tests.gcp.verbs.driver import want

TOKEN = {"CLOUDSDK_AUTH_ACCESS_TOKEN": "fake"}
SPECS = [want("gcp.address", "ip").spec]


async def test_the_project_comes_from_the_stack_then_variables_then_gcloud(tmp_path):
    (tmp_path / "configurations").mkdir()
    (tmp_path / "configurations/config_work").write_text("[core]\nproject = gclouds\n")
    (tmp_path / "active_config").write_text("work\n")
    gcloud = TOKEN | {"CLOUDSDK_CONFIG": str(tmp_path)}
    both = Google(gcloud | {"GOOGLE_CLOUD_PROJECT": "variable"})
    assert (await Google(gcloud).identify(CloudIdentity(), SPECS)).project == "gclouds"
    assert (await both.identify(CloudIdentity(), SPECS)).project == "variable"
    assert (await both.identify(CloudIdentity(project="stacks"), SPECS)).project == "stacks"


async def test_no_project_and_no_credentials_are_each_named(tmp_path):
    with pytest.raises(CloudError, match="no Google Cloud project"):
        await Google(TOKEN).identify(CloudIdentity(), SPECS)
    missing = {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "none.json")}
    with pytest.raises(CloudError, match="no Google credentials"):
        await Google(missing).identify(CloudIdentity(project="p"), SPECS)


def test_a_half_simulated_google_is_refused():
    environ = {"CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": "http://127.0.0.1:1/compute/v1/"}
    assert endpoint(environ, "compute") == "http://127.0.0.1:1"
    with pytest.raises(CloudError, match="will not be called"):
        endpoint(environ, "iam")


async def test_an_expired_token_is_named(google, sim):
    sim.inject("clusters.create", error={"status": 401, "message": "Expired."}, times="always")
    with pytest.raises(CloudError) as refused:
        await google.start(want("gke.cluster", "main", locations="us-central1-a"))
    assert refused.value.info.advice.startswith("CLOUDSDK_AUTH_ACCESS_TOKEN cannot be renewed")
