import subprocess
import sys

import pytest

from tests.cli.conftest import cli, sim
from tests.support.checkout import ROOT, run
from tests.support.homes import Home

__all__ = ["cli", "sim"]

RELEASE = "91650e6"


@pytest.fixture(scope="session")
def older(tmp_path_factory):
    """The variables that make a command run the release, installed from git."""
    verify = ["git", "rev-parse", "--verify", f"{RELEASE}^{{commit}}"]
    commit = subprocess.run(verify, cwd=ROOT, capture_output=True, text=True, check=False)
    if commit.returncode:
        pytest.skip(f"this clone has no commit {RELEASE}")
    folder = tmp_path_factory.mktemp("release")
    source = f"git+{ROOT.as_uri()}@{commit.stdout.strip()}"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, source)
    variables = {"PYTHONPATH": str(folder)}
    # The checkout is installed too, and the tests would pass if it were run in its place.
    probe = "import moorage.workflows as found; print(found.__file__)"
    imported = run(sys.executable, "-c", probe, cwd=folder.parent, env=variables)
    assert imported.startswith(str(folder))
    return variables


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
