"""`doctor FILE`."""

import json

import pytest

from moorage.sim import QuotaRule
from tests.support.stacks import ROLE, cluster, endpoint, pool, stack


@pytest.mark.slow
def test_it_checks_a_stack_and_prints_its_least_permissions(cli, sim):
    sim.scenario.quota.append(QuotaRule(metric="NVIDIA_L4_GPUS", limit=0))
    file = cli.write(stack(main=cluster(), gpus=pool(), chat=endpoint()))

    done = cli.run("doctor", file, "--json")

    checks = json.loads(done.stdout)["checks"]
    assert (done.returncode, sim.ledger.writes()) == (1, [])
    assert [each["name"] for each in checks if each["state"] != "ok"] == ["gpus"]
    needs = {each["message"][-3:]: each["permissions"] for each in checks if "permissions" in each}
    assert "roles/container.clusterAdmin" in needs["gcp"]["roles"]
    assert "iam.serviceAccounts.create" not in needs["gcp"]["permissions"]
    anywhere, on_role = needs["aws"]["Statement"]
    assert "eks:CreateCluster" not in anywhere["Action"]
    assert on_role == {"Effect": "Allow", "Action": ["iam:PassRole"], "Resource": ROLE}
