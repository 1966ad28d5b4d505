"""A difference between a file and GKE, with the call that mends it."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from moorage.activities.providers.diff import Dialect, as_far_as_asked
from moorage.model.base import Json
from moorage.model.resource import Change

Effect = Literal["harmless", "disruptive", "replace"]


@dataclass(frozen=True)
class Edit:
    """One call, and the changes that it makes. No call can make those whose effect is `replace`."""

    changes: list[Change]
    method: str = ""
    request: Json | None = None
    unverified: list[str] = field(default_factory=list)
    """Fields of the file that GKE's answer neither confirms nor contradicts."""

    def by(self, method: str, request: Json) -> Self:
        return replace(self, method=method, request=request)


def api_edit(
    dialect: Dialect, path: str, live: Any, asked: Any, effect: Effect, *, destroys: bool
) -> Edit:
    found = dialect.compare(path, live, asked, destroys=destroys)
    before = as_far_as_asked(live, asked)
    change = Change(field=f"api.{path}", before=before, after=asked, effect=effect)
    unverified = [f"api.{each}" for each in found.unverified]
    return Edit([change] if found.differs else [], unverified=unverified)
