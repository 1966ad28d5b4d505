"""What a run gives its child workflows, and what they give back."""

from moorage.model.base import Data, Json
from moorage.model.errors import Fault
from moorage.model.graph import Route, Want
from moorage.model.messages import Finding, RemoveTask
from moorage.model.report import Row
from moorage.model.resource import Handle, Seen


class Refused(Data):
    candidate: Json
    fault: Fault
    final: bool = False
    """Refused with none of our own racers or losers in the way."""


class ResourceTask(Data):
    route: Route
    want: Want
    digest: str
    """Of its spec as written, to tell an edit from drift."""
    finding: Finding
    stale: bool = False
    """The finding was made before what it depends on was settled."""
    consent: bool = False
    approved: list[str] | None = None
    """The fields whose change the approved plan showed. None if it showed a new resource."""
    new_target: bool = False
    """This run has made or resized whatever the resource is attached to."""
    replace: bool = False
    attached: list[Handle] = []
    """What lives in it or hangs on it."""
    doomed: list[Handle] = []
    """Its losers that may still exist."""
    inherited: list[str] = []
    """The ids of attempts that another run or install began."""
    allowance: int | None = None
    """The most GPUs that it may hold at once."""
    expires: int | None = None
    provisional: bool = False
    regions: list[str] | None = None
    """Try only candidates in these."""
    row: Row
    borrowed_for: list[Json] = []
    """Candidates that others were shrunk for. That is not done to them twice in one run."""
    refused: dict[str, Refused] = {}
    """The latest failure of each candidate, carried over a continue-as-new."""

    def take_over(self, kept: Handle) -> bool:
        """Make an attempt of a loser that was kept. False if that has been tried already."""
        if kept.id in self.inherited:
            return False
        self.inherited.append(kept.id)
        return True

    def note_untidy(self, warning: str) -> None:
        """With no digest in its entry, the next run looks for what was left."""
        if warning:
            self.row.warnings.append(warning)
            self.digest = ""


class ResourceResult(Data):
    row: Row
    seen: Seen | None = None
    """What stands, even if a change to it failed."""
    region: str = ""
    retired: list[Handle] = []
    doomed: list[Handle] = []


class Removal(Data):
    route: Route
    task: RemoveTask
