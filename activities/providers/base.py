"""What a kind of resource must supply. The engine owns order, retries, waiting and status.

Every verb is safe to repeat, never sleeps or retries, and raises only `CloudError`. A verb that
must wait raises `not_ready` or `conflict`, and is called again after a fresh observation.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Generic, TypeVar

from moorage.activities.providers.node_pools import Machine, Shrink, Surplus
from moorage.model.base import Json
from moorage.model.graph import CloudIdentity
from moorage.model.resource import Change, ResourceRef, Ownership, Offering, Observation
from moorage.stackfile.problems import Problem
from moorage.stackfile.resource import Resource

S = TypeVar("S", bound=Resource)
C = TypeVar("C", bound="Cloud")


class Cloud(ABC):
    """One worker's connection to one cloud. Making it reads no credentials and calls nothing."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ

    @abstractmethod
    async def identify(self, identity: CloudIdentity, specs: list[Resource]) -> CloudIdentity:
        """Check the credentials, and fill in or insist on the project or account.

        `specs` are the stack's resources in this cloud; there may be none.
        """


@dataclass(frozen=True)
class DesiredResource(Generic[S]):
    """One resource of a stack, with its references filled in."""

    stack: str
    key: str
    spec: S
    identity: CloudIdentity
    parent: Json | None = None
    """The outputs of the stack's resource that this one lives in. They may hold more than
    `Resource.outputs` lists."""
    candidate: Json | None = None
    """The candidate to compare with. None accepts whichever one the thing is on."""
    handed_over: Collection[str] = ()
    """What `Kind.handed_over` gave: parts that are neither a difference nor to be deleted."""


@dataclass(frozen=True)
class Territory:
    """Where to look for marked things."""

    projects: frozenset[str] = field(default_factory=frozenset)
    regions: frozenset[str] = field(default_factory=frozenset)
    """AWS regions."""
    clusters: tuple[dict[str, str], ...] = ()
    """Kubernetes clusters' addresses, each perhaps narrowed to a `namespace`."""


class ResourceAdapter(ABC, Generic[C, S]):
    lag: ClassVar[float] = 30
    """How long after a create was sent its result may still read as absent."""
    must_be_empty: ClassVar[bool] = False
    """The cloud will not delete it with tenants. Otherwise they go with it."""
    stateless: ClassVar[bool] = False
    """It runs no machines and holds no data, so an attempt at it can always be cleared away."""
    has_nodes: ClassVar[bool] = False
    """Its machines are Kubernetes nodes, which are drained before they go."""
    shrink_permissions: ClassVar[str] = ""
    """What the cloud asks of a caller who names the nodes that go."""

    def __init__(self, cloud: C) -> None:
        self.cloud = cloud

    # Before anything exists. These three make no call.

    @abstractmethod
    def check(self, spec: S) -> Iterator[Problem]:
        """Hold the `api:` fields to the SDK's schema. Text may still hold references."""

    @abstractmethod
    def search_scope(self, spec: S, identity: CloudIdentity) -> Territory:
        """Where the resource could be, as far as its own spec says."""

    def known_outputs(self, desired: DesiredResource[S], generation: int) -> Json:
        """The outputs that are certain before it is made."""
        return {}

    # Looking.

    @abstractmethod
    async def known_refs(self, desired: DesiredResource[S], generation: int) -> list[ResourceRef]:
        """Each address that it could have under a name known in advance; no pre-flight.

        This is how someone else's resource of the same name is found, and what `adopt` takes.
        Empty for a name that differs per attempt, which only `discover` finds.
        """

    @abstractmethod
    async def discover(self, scope: Territory, stack: str | None) -> list[ResourceRef]:
        """Everything of this kind in the territory that carries a mark, with that mark.

        `stack` is a hint: where reading a mark costs a call for each thing, only names that could
        be that stack's default names need be read. Make each such call `patiently`: retried as a
        whole, a look at hundreds would seldom get through.
        """

    @abstractmethod
    async def observe(
        self, ref: ResourceRef, desired: DesiredResource[S] | None
    ) -> Observation | None:
        """How the thing looks now, whoever owns it. None only if the cloud says that it is absent.

        With `wanted`, `Seen.changes` lists the differences: not the mark, not defaults that the
        cloud filled in, not counts that an autoscaler moved, not a change already under way.
        """

    async def watch(self, ref: ResourceRef, within: float) -> str | None:
        """Wait at most `within` seconds, then give the status, from a listing shared by all
        waiters (see `SharedListing`). None means "unknown or absent: observe it"."""
        await asyncio.sleep(within)
        return None

    async def children(self, ref: ResourceRef) -> list[ResourceRef]:
        """What lives in it, whoever owns that. Asked only of a thing that is to go."""
        return []

    async def require(self, desired: DesiredResource[S], resources: Mapping[str, Resource]) -> None:
        """Raise, in words that name the likely slip, if it leans on something that the stack does
        not own and that is not there. Asked before a run's first write."""
        return

    async def side_effects(self, desired: DesiredResource[S], ref: ResourceRef) -> list[Change]:
        """What creating it would shrink or delete among things that already run."""
        return []

    async def handed_over(
        self, ref: ResourceRef, spec: S, resources: Mapping[str, Resource]
    ) -> list[str]:
        """Its parts that have left its spec for that of another of the stack's `resources`."""
        return []

    async def options(self, desired: DesiredResource[S], generation: int) -> list[Offering]:
        """Every candidate in order of preference, with pre-flight's refusals.

        A check that cannot be read refuses nothing. Names are the same on every call.
        """
        return [Offering(ref=known_ref) for known_ref in await self.known_refs(desired, generation)]

    def quota_usage(self, ref: ResourceRef) -> dict[str, float]:
        """The GPU quotas that it uses when full, and how much of each. For kinds that yield."""
        return {}

    async def headroom(self, ref: ResourceRef) -> dict[str, float | None]:
        """What is free of each of those: None if the cloud will not say, left out if unlimited."""
        return {}

    async def shrink(
        self, desired: DesiredResource[S], observed: Observation, changes: list[Change]
    ) -> Shrink | None:
        """What `update` would do with these changes now, if that could take nodes from a pool."""
        return None

    async def surplus(self, shrink: Shrink) -> list[Surplus]:
        """The machines among which that shrink must choose, read afresh."""
        raise NotImplementedError

    # Acting. None of these waits for the cloud to finish. Only activities/destroy/gate.py may call
    # those that can cost a machine or data.

    @abstractmethod
    async def create(self, desired: DesiredResource[S], ref: ResourceRef) -> None:
        """Start making `handle.candidate` at the handle's address, carrying `handle.mark`.

        What cannot be asked for in the create shows up as changes, and goes through `update`.
        """

    @abstractmethod
    async def update(
        self, desired: DesiredResource[S], observed: Observation, changes: list[Change]
    ) -> list[Change]:
        """Send at least one of the changes, and return those that were sent.

        The engine then waits for them to disappear from observations, and does not resend.
        """

    async def remove_nodes(self, shrink: Shrink, machines: list[Machine]) -> None:
        """Shrink a pool by just these machines. What is left of the change goes through `update`.

        A new size alone would let the cloud pick nodes other than those that were drained.
        """
        raise NotImplementedError

    async def rollback(self, observed: Observation, changes: list[Change]) -> None:
        """Take back those of the changes sent that ask for capacity, as none was found."""
        return

    @abstractmethod
    async def set_ownership(self, ref: ResourceRef, ownership: Ownership | None) -> None:
        """Write or remove the mark, without disturbing what runs."""

    @abstractmethod
    async def delete(self, ref: ResourceRef) -> None:
        """Start deleting it, and whatever was made for it alone. Absence is no error."""

    async def orphans(self, ref: ResourceRef) -> list[str]:
        """The names of what `sweep` would remove now."""
        return []

    async def delete_orphans(self, ref: ResourceRef) -> None:
        """Remove what was made for it and nothing uses now, such as a superseded config.

        Called when an update has ended, and when the thing is gone or was never made.
        """
        return
