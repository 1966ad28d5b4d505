"""What a command loads, which is most of the time that a run with nothing to do takes."""

import json
import subprocess
import sys

import pytest

from benchmarks.workloads import kubeflow
from moorage.stackfile.kinds import MODELS
from tests.support.checkout import ROOT

SERVED_UP = """
import json, sys
from moorage.cli import main
try:
    main(["validate", sys.argv[1]])
except SystemExit as end:
    assert not end.code
from moorage.runtime.client.connect import cluster_settings
cluster_settings({})
import moorage.cli.commands.up, moorage.cli.follow, moorage.runtime.client.start
from moorage.stackfile.kinds import MODELS
built = [kind for kind, model in MODELS.items() if model.__pydantic_complete__]
print(json.dumps([built, list(sys.modules)]))
"""
UNUSED = (
    *("boto3", "botocore", "google.auth", "google.api_core", "google.cloud.container_v1"),
    *("grpc", "kubernetes", "requests", "urllib3", "aiohttp", "opentelemetry"),
    *("temporalio.worker", "moorage.workflows", "moorage.activities.planning"),
    *("moorage.activities.providers.aws.client", "moorage.stackfile.importers", "moorage.sim"),
    "moorage.model.placement",
)


def test_a_client_loads_no_sdk_no_worker_and_no_schema_of_another_kind(tmp_path):
    stack, file = kubeflow().stack, tmp_path / "stack.json"
    file.write_text(json.dumps(stack))

    printed = subprocess.check_output([sys.executable, "-c", SERVED_UP, file], text=True)

    built, modules = json.loads(printed.splitlines()[-1])
    assert [name for name in UNUSED if name in modules] == []
    unused_kinds = MODELS.keys() - {each["kind"] for each in stack["resources"].values()}
    assert unused_kinds.isdisjoint(built)


def test_up_loads_its_display_only_after_it_has_started_the_run():
    probe = (
        "import sys, moorage.cli.commands.up, moorage.runtime.client.start;"
        "moorage.cli.console.Screen(); print('rich' in sys.modules)"
    )

    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "False\n"


@pytest.mark.parametrize("example", ["eks-gpu", "llm-endpoint", "gpu-pool"])
def test_checking_a_file_loads_no_temporal_so_that_the_server_starts_first(example):
    file = ROOT / "examples" / f"{example}.yaml"
    command = [sys.executable, "-X", "importtime", "-m", "moorage", "validate", file]

    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert "moorage.stackfile.validation" in imports
    assert "temporalio" not in imports
