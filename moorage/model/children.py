"""What a run gives its child workflows, and what they give back."""

from moorage.model.base import Data, Json
from moorage.model.errors import ErrorInfo
from moorage.model.graph import Route, ResolvedResource
from moorage.model.messages import ObservedState, DeleteTask
from moorage.model.report import ResourceStatus
from moorage.model.resource import ResourceRef, Observation


class Refused(Data):
    candidate: Json
    error: ErrorInfo
    final: bool = False
    """Refused with none of our own racers or losers in the way."""


class ResourceTask(Data):
    route: Route
    resource: ResolvedResource
    digest: str
    """Of its spec as written, to tell an edit from drift."""
    observed_state: ObservedState
    stale: bool = False
    """The finding was made before what it depends on was settled."""
    approved: bool = False
    approved_fields: list[str] | None = None
    """The fields whose change the approved plan showed. None if it showed a new resource."""
    new_target: bool = False
    """This run has made or resized whatever the resource is attached to."""
    replace: bool = False
    attached: list[ResourceRef] = []
    """What lives in it or hangs on it."""
    pending_deletion: list[ResourceRef] = []
    """Its losers that may still exist."""
    inherited: list[str] = []
    """The ids of attempts that another run or install began."""
    allowance: int | None = None
    """The most GPUs that it may hold at once."""
    expires: int | None = None
    provisional: bool = False
    regions: list[str] | None = None
    """Try only candidates in these."""
    status: ResourceStatus
    borrowed_for: list[Json] = []
    """Candidates that others were shrunk for. That is not done to them twice in one run."""
    refused: dict[str, Refused] = {}
    """The latest failure of each candidate, carried over a continue-as-new."""

    def take_over(self, kept: ResourceRef) -> bool:
        """Make an attempt of a loser that was kept. False if that has been tried already."""
        if kept.id in self.inherited:
            return False
        self.inherited.append(kept.id)
        return True

    def note_untidy(self, warning: str) -> None:
        """With no digest in its entry, the next run looks for what was left."""
        if warning:
            self.status.warnings.append(warning)
            self.digest = ""


class ResourceResult(Data):
    status: ResourceStatus
    observed: Observation | None = None
    """What stands, even if a change to it failed."""
    region: str = ""
    retired: list[ResourceRef] = []
    pending_deletion: list[ResourceRef] = []


class Deletion(Data):
    route: Route
    task: DeleteTask
