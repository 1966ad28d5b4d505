import pytest

from tests.cli.conftest import sim
from tests.support.homes import homes

__all__ = ["sim"]


@pytest.fixture
def another_home(tmp_path, sim):
    with homes(tmp_path, sim) as another:
        yield another


@pytest.fixture
def home(another_home):
    return another_home()
