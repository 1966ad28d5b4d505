"""A difference together with the call that removes it, so that plan and up cannot disagree."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from moorage.activities.gcp.documents import dig, satisfies
from moorage.activities.gcp.gke import Gke
from moorage.contracts.base import Json
from moorage.contracts.faults import CloudError
from moorage.contracts.things import Change, Handle


@dataclass(frozen=True)
class Edit:
    changes: Sequence[Change]
    method: str = ""
    """Of GKE's client. Empty if only a replacement can make the changes."""
    request: Json = field(default_factory=dict)

    @classmethod
    def replacing(cls, changes: Iterable[Change]) -> "Edit":
        return cls(list(changes))


def changes_in(edits: Iterable[Edit]) -> list[Change]:
    return [change for edit in edits for change in edit.changes]


async def send_first(
    gke: Gke, handle: Handle, edits: Iterable[Edit], changes: list[Change]
) -> list[Change]:
    """Send one edit, as GKE takes one at a time, and return those of `changes` that it makes."""
    edits = list(edits)
    for edit in edits:
        fields = {change.field for change in edit.changes}
        if edit.method and (made := [change for change in changes if change.field in fields]):
            await gke.update(handle, edit.method, edit.request)
            return made
    left = {change.field for change in changes_in(edits)}
    if done := [change for change in changes if change.field not in left]:
        return done
    raise CloudError("invalid", f"GKE cannot change {changes[0].field} of {handle.name} in place")


def api_differences(live: Json, api: Json, opened: str) -> Iterator[str]:
    """The top-level fields that differ, and one by one those inside the field `opened`."""
    paths = [name for name in api if name != opened]
    paths += [f"{opened}.{name}" for name in api.get(opened, {})]
    return (path for path in paths if not satisfies(dig(live, path), dig(api, path)))
