"""The inputs and results of child workflows."""

from typing import Literal

from pydantic import Field

from moorage.model.bands import Slot
from moorage.model.base import Data, Json, PerResource
from moorage.model.cost import Costing
from moorage.model.graph import ResolvedResource, Route
from moorage.model.keep import KeepStep
from moorage.model.location import SearchScope
from moorage.model.messages import DeleteTask, ObservedState
from moorage.model.placement import PlacementState
from moorage.model.report import ResourceStatus
from moorage.model.resource import Observation, ResourceRef
from moorage.model.state import Entry, TrackedResource


class ResourceTask(PerResource):
    route: Route
    resource: ResolvedResource
    digest: str
    """Of its spec as written, to tell an edit from drift."""
    existing: ObservedState
    status: ResourceStatus
    stale: bool = False
    """It was observed before the resources that it depends on were ready."""
    approved: bool = False
    approved_fields: list[str] | None = None
    """The fields whose change the approved plan showed. None if it showed a new resource."""
    takes_along: list[str] = []
    """The unowned pools that the approved plan showed going with the old resource."""
    new_target: bool = False
    """This run has created or resized whatever the resource is attached to."""
    replace: bool = False
    """The user gave `--replace`."""
    attached: list[ResourceRef] = []
    """Its child resources."""
    pending_deletion: list[ResourceRef] = []
    """Its leftovers that may still exist."""
    in_the_way: list[ResourceRef] = []
    """The leftovers that hold the room under the limits that its update needs."""
    allowance: int | None = None
    """The most GPUs that it may hold at once."""
    costing: Costing | None = None
    expires: int | None = None
    region: str = ""
    """Set if it moves with a group: only offerings in this region are tried."""
    band: list[Slot] | None = None
    """Set if the pools' candidates decide the order of the regions. Empty rules nothing out."""
    ready_by: float | None = None
    provisional: bool = False
    placement: PlacementState | None = None
    """Set by a continue-as-new in mid-placement."""

    def note_failed_cleanup(self, warning: str) -> None:
        """With no digest in its entry, the next run looks for orphans."""
        if warning:
            self.status.warnings.append(warning)
            self.digest = ""


class ResourceResult(PerResource):
    status: ResourceStatus
    observed: Observation | None = None
    """What exists now, even if a change to it failed."""
    entry: Entry | None = None
    retired: list[ResourceRef] = []
    moved_from: list[ResourceRef] = []
    plan_is_stale: bool = False
    """The pool that the plan kept has gone since, perhaps moved by another install's `keep`."""
    trial: ResourceRef | None = None
    pending_deletion: list[ResourceRef] = []
    abandoned: list[TrackedResource] = []
    """The attempts that a cancel stopped."""


class Deletion(Data):
    route: Route
    task: DeleteTask


class ReconcileTask(Data):
    stack: str
    timer: Literal["ttl", "watch", "hold", "keep", "budget"]
    document: Json | None = None
    """The stack as last applied. An expiry needs none."""
    search_scope: SearchScope = Field(default_factory=SearchScope)
    """Where `reap` found the stack."""
    keep_steps: dict[str, KeepStep] = {}
