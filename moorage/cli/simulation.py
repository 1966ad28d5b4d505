"""Pointing this process at a simulated cloud, and at nothing real."""

import contextlib
import os
import tempfile
from collections.abc import Iterator

from moorage.cli.exits import BadInput
from moorage.sim import Scenario, ScenarioError, Simulator

_REAL_SETTINGS = ("AWS_", "CLOUDSDK_", "GOOGLE_", "GCLOUD_", "GCE_", "TEMPORAL_")
_SETTINGS_FILES = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "TEMPORAL_CONFIG_FILE")


def read_scenario(file: str) -> Scenario:
    try:
        return Scenario.load(file) if file else Scenario()
    except ScenarioError as error:
        raise BadInput(str(error)) from None


@contextlib.contextmanager
def simulated(scenario_file: str) -> Iterator[Simulator]:
    """It changes the process's own environment, because the SDKs read that directly."""
    with (
        Simulator(read_scenario(scenario_file)) as simulator,
        tempfile.TemporaryDirectory(prefix="moorage-", ignore_cleanup_errors=True) as home,
    ):
        for name in [name for name in os.environ if name.startswith(_REAL_SETTINGS)]:
            del os.environ[name]
        os.environ.update(dict.fromkeys(_SETTINGS_FILES, os.devnull))
        os.environ.update(simulator.environment(), MOORAGE_HOME=home, no_proxy="127.0.0.1")
        yield simulator
