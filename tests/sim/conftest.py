import pytest

from tests.sim.google_project import google_cloud


@pytest.fixture
def google():
    with google_cloud() as cloud:
        yield cloud
