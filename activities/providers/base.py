"""What a cloud must supply. The engine owns order, retries, waiting and status.

Every adapter method is idempotent, never sleeps or retries, and raises only `CloudError`. One that
must wait raises `not_ready` or `conflict`, and is called again after a fresh observation.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from moorage.activities.providers.capabilities import ClusterHost
from moorage.model.base import Json
from moorage.model.candidate import Candidate
from moorage.model.graph import CloudIdentity
from moorage.model.location import SearchScope
from moorage.model.offering import Offering
from moorage.model.resource import Change, Observation, Ownership, ResourceRef
from moorage.stackfile.problems import Problem
from moorage.stackfile.resource import Resource

S = TypeVar("S", bound=Resource)
C = TypeVar("C", bound="CloudClient")


@dataclass(frozen=True)
class Provider:
    """One cloud. Classes are named as `module:Class` within its folder, so SDKs load on demand."""

    name: str
    client: str
    adapters: Mapping[type[Resource], str]
    """The adapter for each kind, by the kind's stack file model."""
    searches: tuple[str, ...]
    """The places of a `SearchScope` in which its resources are found, or `clusters`."""
    searched_by_default: bool = True
    """Whether discovery searches it even if a stack is not known to have resources there."""
    has_credentials: bool = True
    """False if it signs in through other providers."""
    secret_variables: tuple[str, ...] = ()
    """Environment variables whose values must be kept out of messages."""
    endpoint_variables: tuple[str, ...] = ()
    """Prefixes of the environment variables that can point it at a simulator."""
    cluster_host: ClusterHost[Any] | None = None
    checks: str | None = None
    """Its `StackChecks`, if it can say anything before a create."""
    prices: str | None = None
    """Its `PriceSource`, if it sells machines."""


class CloudClient(ABC):
    """A worker's connection to one cloud.

    Its constructor reads no credentials and calls nothing.
    """

    peer: Callable[[str], Any]
    """Gives the worker's client for another provider. The registry sets it."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ

    @abstractmethod
    async def identify(self, identity: CloudIdentity, specs: list[Resource]) -> CloudIdentity:
        """Check the credentials, and fill in or verify the project or account.

        `specs` are the stack's resources in this cloud; there may be none.
        """


@dataclass(frozen=True)
class DesiredResource(Generic[S]):
    """One resource of a stack, with its references and secrets filled in."""

    stack: str
    key: str
    spec: S
    identity: CloudIdentity
    parent: Json | None = None
    """The outputs of its parent in the stack. They may hold more than `Resource.outputs` lists."""
    candidate: Candidate | None = None
    """The candidate to compare with. None accepts whichever one the resource is on."""
    handed_over: Collection[str] = ()
    """From `ResourceAdapter.handed_over`: parts that are neither a difference nor to be deleted."""


class ResourceAdapter(ABC, Generic[C, S]):
    """The calls of one kind. capabilities.py has what only some kinds can do."""

    lag: ClassVar[float] = 30
    """How long after a create was sent its result may still read as absent."""
    stateless: ClassVar[bool] = False
    """It runs no machines and holds no data, so an abandoned attempt can always be deleted."""

    def __init__(self, cloud: C) -> None:
        self.cloud = cloud

    # Before anything exists. These three make no call.

    def check(self, spec: S) -> Iterator[Problem]:
        """Check the `api:` fields against the SDK's schema. Text may still hold references."""
        return iter(())

    @abstractmethod
    def search_scope(self, spec: S, identity: CloudIdentity) -> SearchScope:
        """Where the resource could be, as far as its own spec says."""

    def known_outputs(self, desired: DesiredResource[S], generation: int) -> Json:
        """The outputs that are certain before it is created."""
        return {}

    # Reading.

    @abstractmethod
    async def known_refs(self, desired: DesiredResource[S], generation: int) -> list[ResourceRef]:
        """Each address that it could have under a name known in advance.

        This is how someone else's resource of the same name is found, and what `adopt` takes.
        Empty for a name that differs per attempt, which only `discover` finds.
        """

    async def offerings(self, desired: DesiredResource[S], generation: int) -> list[Offering]:
        """Every candidate in order of preference, with preflight's refusals.

        A preflight check that cannot be read refuses nothing. Names are the same on every call.
        """
        return [Offering(ref=ref) for ref in await self.known_refs(desired, generation)]

    @abstractmethod
    async def discover(self, scope: SearchScope, stack: str | None) -> list[ResourceRef]:
        """Every resource of this kind in the scope that has ownership labels.

        `stack` is a hint: where labels cost a call for each resource, only names that could be
        that stack's default names need be read. Make each such call `with_retries`, since a
        listing of hundreds that is retried as a whole would seldom get through.
        """

    async def discover_rivals(
        self, desired: DesiredResource[S], ours: ResourceRef, addresses: Collection[str]
    ) -> list[ResourceRef]:
        """What `discover` would find at the addresses, which are those of `ours`' other offerings.

        Every winner asks, so a kind whose labels cost a call each must read only these.
        """
        scope = self.search_scope(desired.spec, desired.identity)
        found = await self.discover(scope, desired.stack)
        return [ref for ref in found if ref.address in addresses]

    @abstractmethod
    async def observe(
        self, ref: ResourceRef, desired: DesiredResource[S] | None
    ) -> Observation | None:
        """Its state now, whoever owns it. None only if the cloud says that it is absent.

        With `desired`, `changes` lists the differences. It leaves out ownership labels, defaults
        that the cloud filled in, counts that an autoscaler moved, and changes under way.
        """

    async def watch(self, ref: ResourceRef, within: float) -> str | None:
        """Wait at most `within` seconds, then give its status from a `SharedListing`.

        None means that the status is unknown or the resource absent, so it must be observed.
        """
        await asyncio.sleep(within)
        return None

    async def require(self, desired: DesiredResource[S], resources: Mapping[str, Resource]) -> None:
        """Raise if something that it needs outside the stack is missing.

        Name the likely mistake.
        """
        return

    async def awaited_start(self, ref: ResourceRef) -> str | None:
        """What must start before it can be created, as a phrase that follows "waiting for".

        That is capacity booked for a set time, so the wait has no timeout.
        """
        return None

    async def side_effects(self, desired: DesiredResource[S], ref: ResourceRef) -> list[Change]:
        """What creating it would shrink or delete among resources that already run."""
        return []

    async def handed_over(
        self, ref: ResourceRef, spec: S, resources: Mapping[str, Resource]
    ) -> list[str]:
        """The parts that have moved from its spec to that of another of the stack's `resources`."""
        return []

    async def orphans(
        self, ref: ResourceRef, desired: DesiredResource[S], *, superseded_only: bool
    ) -> list[str]:
        """The names of what `delete_orphans` would delete now. The resource needs no change.

        `superseded_only` leaves out those that are newer than all that it uses.
        """
        return []

    # Writing. None of these waits for the cloud to finish. Only activities/destroy/gate.py may
    # call those that can cost a machine or data.

    @abstractmethod
    async def create(self, desired: DesiredResource[S], ref: ResourceRef) -> None:
        """Start creating `ref.candidate` at the ref's address, with `ref.ownership` as labels.

        What a create cannot ask for shows up as changes, and goes through `update`.
        """

    @abstractmethod
    async def update(
        self, desired: DesiredResource[S], observed: Observation, changes: list[Change]
    ) -> list[Change]:
        """Send at least one of the changes, and return those that were sent.

        The engine then waits for them to disappear from observations, and does not resend.
        """

    async def rollback(self, observed: Observation, changes: list[Change]) -> None:
        """Undo the changes that asked for more capacity, after none was found."""
        return

    @abstractmethod
    async def set_ownership(self, ref: ResourceRef, ownership: Ownership | None) -> None:
        """Write or remove the ownership labels, without disturbing what runs."""

    @abstractmethod
    async def delete(self, ref: ResourceRef) -> None:
        """Start deleting it, and whatever was created for it alone. Absence is no error."""

    async def delete_orphans(self, ref: ResourceRef) -> None:
        """Delete parts that nothing uses now, such as a superseded config.

        Called when an update has ended, and when the resource is gone or was never created.
        """
        return
