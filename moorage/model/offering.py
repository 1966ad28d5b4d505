"""One way to get a resource."""

from moorage.model.base import Data
from moorage.model.candidate import Candidate
from moorage.model.errors import ErrorInfo
from moorage.model.resource import ResourceRef


class Offering(Data):
    """A candidate at a location, under the name that the resource would have there."""

    ref: ResourceRef
    """Its kind decides the provider. The offerings of one resource may differ in kind."""
    region: str = ""
    rank: int = 0
    """Its position in the stack file's order of preference, from 0."""
    tier: str = ""
    """Offerings that share one are equally preferred, as the zones of one candidate are."""
    capacity_pool: str = ""
    """What runs out together, such as `gcp/us-central1-a/nvidia-l4/spot`. Empty if nothing can."""
    refusal: ErrorInfo | None = None
    """Why preflight says that a create would fail."""

    @property
    def candidate(self) -> Candidate:
        return self.ref.candidate

    @property
    def address(self) -> str:
        return self.ref.address
