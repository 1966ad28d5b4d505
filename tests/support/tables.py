import pytest


def table(names, rows):
    """Parametrize a test with a dict from each row's id to its values."""
    return pytest.mark.parametrize(names, list(rows.values()), ids=list(rows))
