"""`${secret.NAME}`: where a stack may use one. Only a worker ever has the value."""

import re
from collections.abc import Iterator

from moorage.spec.problems import Path, Problem

VARIABLE_PREFIX = "MOORAGE_SECRET_"


def use_problems(path: Path, name: str) -> Iterator[Problem]:
    """Other fields become names, outputs and candidates, which are stored and shown."""
    if path[-2:-1] not in (("environment",), ("Environment",)) or path[0] == "candidates":
        yield Problem(
            path,
            "a secret cannot be kept out of plans and reports here",
            "use it in a value under `environment`, outside `candidates`",
        )
    elif not re.fullmatch(r"\w+", name, re.ASCII):
        yield Problem(path, "a secret's name is letters, digits and `_`")
