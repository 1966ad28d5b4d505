import pytest

from tests.cli.conftest import cli, sim
from tests.support.checkout import copy_of_checkout

__all__ = ["cli", "sim"]


@pytest.fixture
def checkout(tmp_path):
    return copy_of_checkout(tmp_path / "checkout")
