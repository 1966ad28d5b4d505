"""What the four Google kinds have in common."""

from collections.abc import Iterator
from typing import Any, TypeVar

from moorage.activities.providers.base import Kind, Territory, Wanted
from moorage.activities.providers.gcp.client import Google
from moorage.model.graph import Scope
from moorage.model.resource import Change, Handle
from moorage.stackfile.kinds.gcp.base import GoogleResource
from moorage.stackfile.names import default_name, generation_suffix

S = TypeVar("S", bound=GoogleResource)


class GoogleKind(Kind[Google, S]):
    def territory(self, spec: S, scope: Scope) -> Territory:
        return Territory(projects=frozenset(filter(None, [spec.project or scope.project])))


def project_of(wanted: Wanted[S]) -> str:
    return (wanted.parent or {}).get("project") or wanted.spec.project or wanted.scope.project or ""


def name_of(wanted: Wanted[S], generation: int) -> str:
    spec = wanted.spec
    suffix = generation_suffix(generation)
    name = default_name(wanted.stack, wanted.key, limit=spec.longest_name, suffix=suffix)
    return spec.name or (name if len(name) >= spec.shortest_name else f"{name}-moorage")


def replacement(field: str, before: Any, after: Any) -> Iterator[Change]:
    """A change that only a new thing can make, if the file asks for something else."""
    if after is not None and before != after:
        yield Change(field=field, before=before, after=after, effect="replace")


def identity_changes(handle: Handle, wanted: Wanted[S]) -> Iterator[Change]:
    yield from replacement("name", handle.name, wanted.spec.name)
    yield from replacement("project", handle.where["project"], project_of(wanted))
