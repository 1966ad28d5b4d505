"""Leaving fields out of what a service returns."""

import copy
from collections.abc import Iterable

from moorage.sim.wire import Json


def withheld(body: Json, paths: Iterable[str]) -> Json:
    """A copy without the fields at these dotted paths."""
    result = copy.deepcopy(body)
    for path in paths:
        *parents, name = path.split(".")
        section = result
        for parent in parents:
            section = section.get(parent, {})
        section.pop(name, None)
    return result
