import pytest

from moorage.activities.providers.gcp.descriptions import Description, grant_digest
from moorage.activities.providers.registry import Registry
from moorage.model.resource import Ownership
from moorage.stackfile.kinds.gcp.base import MAX_GRANTS
from moorage.stackfile.kinds.gcp.gpu_table import GPUS
from tests.gcp.verbs.driver import want


def pool(*candidates, **fields):
    return want("gke.node_pool", "gpus", cluster="main", candidates=[*candidates], **fields).spec


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("L4", ("nvidia-l4", 1, "g2-standard-8")),
        ({"gpu": "t4", "count": 2}, ("nvidia-tesla-t4", 2, "n1-standard-16")),
        ({"machine": "a2-highgpu-4g"}, ("nvidia-tesla-a100", 4, "a2-highgpu-4g")),
        ({}, (None, 1, "e2-standard-4")),
    ],
)
def test_gpu_and_machine_give_each_other(written, expected):
    [candidate] = pool(written).candidates
    assert (candidate.gpu, candidate.count, candidate.machine_type) == expected


def test_every_default_machine_holds_its_gpus():
    assert all(g.fits(g.default_machine(n), n) for g in GPUS.values() for n in g.counts)


@pytest.mark.parametrize(
    ("written", "field", "severity"),
    [
        ({"gpu": "l4", "machine": "n1-standard-8"}, "machine", "error"),
        ({"gpu": "v100", "machine": "n1-standard-16"}, "machine", "error"),
        ({"gpu": "l4", "count": 3}, "count", "error"),
        ({"gpu": "nvidia-z9"}, "gpu", "error"),
        ({"gpu": "nvidia-z9", "machine": "z9-standard-8"}, "gpu", "warning"),
        ({"gpu": "k80"}, "gpu", "warning"),
        ({"gpu": "h200", "count": 8}, "capacity", "warning"),
        ({"zones": ["us-east4-a", "us-east4-b"], "spread": True}, "spread", "error"),
    ],
)
def test_candidate_problems(written, field, severity):
    problems = [(p.path, p.severity) for p in pool(written).problems({})]
    assert problems == [(("candidates", 0, field), severity)]


@pytest.mark.parametrize(
    "written", [{"gpu": "gb200", "count": 4}, {"machine": "a4x-maxgpu-4g-metal"}]
)
def test_a4x_needs_a_workload_policy(written):
    written = written | {"capacity": {"reservation": "ours"}}
    [problem] = pool(written).problems({})
    assert (problem.severity, "placementPolicy.policyName" in problem.suggestion) == (
        "warning",
        True,
    )
    assert list(pool(written, api={"placement_policy": {"policy_name": "p"}}).problems({})) == []
    assert (
        list(pool(written | {"api": {"placementPolicy": {"policyName": "p"}}}).problems({})) == []
    )


def test_shorthand():
    spec = pool({"capacity": ["SPOT", "on_demand"]}, taints="team=ml:NoExecute")
    assert spec.candidates[0].capacity == ["spot", "on-demand"]
    assert spec.taints[0].model_dump() == {"key": "team", "value": "ml", "effect": "NoExecute"}


def test_an_account_and_a_cluster_that_wait_for_each_other_are_warned_of():
    account = want("gcp.service_account", "nodes", workload_identity="ml/trainer").spec
    cluster = want("gke.cluster", "main", locations="us-east4", service_account="${nodes.email}")
    [problem] = account.problems({"nodes": account, "main": cluster.spec})
    assert (problem.path, problem.severity) == (("workload_identity",), "warning")


def test_every_fault_in_api_is_found_with_its_path():
    config = {"imageTyp": "x", "local_ssd_count": "many", "labels": {"moorage-key": "x"}}
    spec = pool("l4", api={"name": "x", "config": config, "upgrade_settings": {"maxSurge": 1}})
    problems = {p.path[1:]: p for p in Registry({}).adapter(spec.kind).check(spec)}
    assert set(problems) == {
        ("name",),
        ("config", "imageTyp"),
        ("config", "local_ssd_count"),
        ("config", "labels", "moorage-key"),
    }
    assert "image" in problems["config", "imageTyp"].suggestion


def test_a_long_description_gives_way_to_the_mark_and_grants():
    mark = Ownership(stack="s" * 40, key="k" * 40, uid="abc123", expires=1800000000, protect=True)
    grants = frozenset(grant_digest(f"roles/r{n}") for n in range(MAX_GRANTS))
    written = Description("é" * 200, mark, grants).write(256)
    read = Description.read(written)
    assert len(written.encode()) <= 256
    assert (read.ownership, read.grants) == (mark, grants)
    assert read.says("é" * 200)
