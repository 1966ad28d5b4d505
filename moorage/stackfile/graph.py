"""Which resources must be ready before which."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from moorage.model.references import SECRET, references
from moorage.stackfile.resource import Resource
from moorage.stackfile.stack import Stack


def needs(resource: Resource) -> list[str]:
    """The keys of its parent, of what it refers to, and of what it comes `after`."""
    referred = [key for _, key, _ in references(resource.model_dump()) if key != SECRET]
    keys = [resource.parent_key(), *referred, *resource.after]
    return [key for key in dict.fromkeys(keys) if key is not None]


def order(stack: Stack) -> list[str]:
    """Every key, each after all that it needs."""
    return list(_sorter(stack.resources).static_order())


def cycles(resources: Mapping[str, Resource]) -> list[list[str]]:
    """Circles of keys, each needing the next and ending where it began."""
    remaining = dict(resources)
    found = []
    while True:
        try:
            _sorter(remaining).prepare()
        except CycleError as error:
            found.append(error.args[1][::-1])
            remaining = {key: item for key, item in remaining.items() if key not in found[-1]}
        else:
            return found


def _sorter(resources: Mapping[str, Resource]) -> "TopologicalSorter[str]":
    return TopologicalSorter({key: needs(resource) for key, resource in resources.items()})
