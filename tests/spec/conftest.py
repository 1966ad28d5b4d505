from textwrap import dedent

import pytest

from moorage.stackfile.loader import load
from moorage.stackfile.problems import InvalidStack


@pytest.fixture
def save(tmp_path):
    def save(content, name="stack.yaml"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return path

    return save


@pytest.fixture
def loaded(save):
    return lambda content, **options: load([save(content)], **options)


@pytest.fixture
def faults(loaded):
    """Each error of a file, as `line: field: message; suggestion`."""

    def faults(content, **options):
        with pytest.raises(InvalidStack) as caught:
            loaded(content, **options)
        return [str(problem).partition("stack.yaml:")[2] for problem in caught.value.problems]

    return faults
