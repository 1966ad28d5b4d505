import io
import subprocess
import tarfile

import pytest

from tests.cli.conftest import cli, sim
from tests.support.checkout import ROOT
from tests.support.homes import Home

__all__ = ["cli", "sim"]

RELEASE = "91650e6"


@pytest.fixture(scope="session")
def older(tmp_path_factory):
    """The variables that make a command run the released code."""
    archive = subprocess.run(
        ["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=False
    )
    if archive.returncode:
        pytest.skip(f"this clone has no commit {RELEASE}")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return {"PYTHONPATH": str(folder)}


@pytest.fixture
def old(tmp_path, sim, older):
    """Version 0.1's commands."""
    with Home(tmp_path, sim, **older) as home:
        yield home


@pytest.fixture
def new(tmp_path, sim):
    """This version's commands, on the same home."""
    with Home(tmp_path, sim) as home:
        yield home
