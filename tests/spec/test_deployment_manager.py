import pytest

from moorage.stackfile.importers import convert
from moorage.stackfile.loader import load
from tests.spec.samples import DEPLOYMENT_MANAGER, ROOT, documents, dumped

KUBEFLOW = ROOT.parent / "shared/inputs/kubeflow-deployment-manager.yaml"
TEXT = DEPLOYMENT_MANAGER.read_text()


def cluster(fields, place="zone: us-east4-a", type_="container.v1.cluster"):
    return f"resources:\n- name: c\n  type: {type_}\n  properties: {{{place}, cluster: {fields}}}\n"


@pytest.mark.skipif(not KUBEFLOW.exists(), reason="the reported config is not here")
def test_the_kubeflow_config():
    loaded = load([KUBEFLOW])
    _, _, nodes, main, pool, address = loaded.stack.resources.values()
    assert loaded.stack.name == "kubeflow-deployment-manager"
    assert loaded.stack.project == "ml-pipeline-test"
    assert (pool.name, pool.cluster, address.name) == ("gpu-pool", main.name, f"{main.name}-ip")
    assert main.service_account == f"${{{nodes.name}.email}}"
    assert (main.version, main.workload_identity, main.system_pool.nodes) == ("1.11", False, 2)
    assert main.autoprovisioning.gpus == {"nvidia-tesla-k80": 8}
    for stale in ("podSecurityPolicyConfig", "1.11", "nvidia-tesla-k80"):
        assert any(stale in str(warning) and warning.line for warning in loaded.warnings)


def test_the_example():
    loaded = load([DEPLOYMENT_MANAGER])
    resources = loaded.document["resources"]
    assert resources["vision-gpus"] == {
        "kind": "gke.node_pool",
        "name": "gpus",
        "cluster": "vision",
        "nodes": 2,
        "autoscaling": {"min": 2, "max": 6},
        "candidates": [
            {
                "gpu": "nvidia-tesla-t4",
                "machine": "n1-standard-8",
                "zones": ["us-central1-a", "us-central1-b"],
                "spread": True,
            }
        ],
        "taints": [{"key": "workload", "value": "vision"}],
        "disk": {"size_gb": 200},
        "api": {
            "management": {"autoRepair": True},
            "config": {"workloadMetadataConfig": {"mode": "GKE_METADATA"}},
        },
    }
    assert resources["vision"]["system_pool"] == {"name": "base", "nodes": 2}
    assert resources["vision"]["service_account"] == "${vision-nodes.email}"
    assert resources["vision"]["labels"] == {"cost_centre": "4100"}
    assert resources["vision-decoders"]["candidates"] == [
        {"machine": "n2-standard-8", "zones": ["us-central1-b"], "capacity": ["spot"]}
    ]
    (istio,) = loaded.warnings
    assert "istioConfig" in TEXT.splitlines()[istio.line - 1]


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
@pytest.mark.parametrize("place", ["zones", "locations"])
def test_the_old_form_under_each_type(loaded, version, place):
    fields = "{initialNodeCount: 3, node_config: {oauth_scopes: [s]}, privateCluster: true}"
    type_ = f"gcp-types/container-{version}:projects.{place}.clusters"
    main = loaded(cluster(fields, type_=type_)).stack.resources["c"]
    pool = main.system_pool
    assert (pool.name, pool.machine, pool.nodes) == ("default-pool", "e2-medium", 3)
    assert (pool.api, main.private_nodes) == ({"config": {"oauthScopes": ["s"]}}, True)


def test_a_regional_count_becomes_a_total_and_the_guess_is_said(loaded):
    result = loaded(cluster("{initialNodeCount: 2}", "parent: projects/p/locations/us-east1"))
    assert result.stack.resources["c"].system_pool.nodes == 6
    assert "us-east1-b, us-east1-c, us-east1-d" in str(result.warnings[0])


def test_a_pool_on_a_cluster_that_is_not_in_the_file(loaded):
    (config,) = documents(DEPLOYMENT_MANAGER)
    del config["resources"][1]
    text = dumped([config]).replace("$(ref.vision.name)", "theirs")
    pool = loaded(text).document["resources"]["vision-gpus"]
    assert pool["cluster"] == {"name": "theirs", "location": "us-central1-a"}
    assert pool["service_account"] == "${vision-nodes.email}"


def test_a_password_is_never_carried_or_shown(save):
    converted = convert([save(cluster("{initialNodeCount: 1, masterAuth: {password: hunter2}}"))])
    assert "masterAuth.password" in converted.text
    assert "hunter2" not in converted.text


def test_a_manifest_gives_its_expanded_config(loaded):
    manifest = dumped([{"config": {"content": "imports: []"}, "expandedConfig": TEXT}])
    assert loaded(manifest).stack.resources == load([DEPLOYMENT_MANAGER]).stack.resources


def test_a_template_says_how_to_expand_it(faults):
    (only,) = faults("imports: [{path: c.jinja}]\nresources:\n- {name: c, type: c.jinja}\n")
    assert only.startswith("3: ") and "value(expandedConfig)" in only


def test_what_moorage_cannot_make_stops_up_but_not_import(save, faults):
    text = cluster("{initialNodeCount: 1, network: $(ref.net.selfLink)}")
    text += "- {name: net, type: compute.v1.network}\n"
    (only,) = faults(text)
    assert only.startswith("5: ") and "cannot make `net`" in only
    converted = convert([save(text)])
    assert [problem.line for problem in converted.problems] == [5]
    assert "network: net" in converted.text


def test_a_fault_in_a_value_points_at_the_original_line(faults):
    (only,) = faults(TEXT.replace("diskSizeGb: 200", "diskSizeGb: big"))
    assert "diskSizeGb" in TEXT.splitlines()[int(only.partition(":")[0]) - 1]
