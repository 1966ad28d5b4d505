"""What GKE node pools and EKS node groups have in common."""

import time
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from moorage.activities.providers.base import C, DesiredResource, ResourceAdapter
from moorage.activities.providers.capabilities import Preemptible, Shrinkable
from moorage.activities.providers.kubernetes.readiness import await_schedulable
from moorage.model.base import Json, digest
from moorage.model.candidate import Candidate
from moorage.model.errors import ErrorInfo
from moorage.model.location import Location
from moorage.model.offering import Offering
from moorage.model.resource import LABEL_PREFIX, Change, Observation, ResourceRef
from moorage.stackfile.kinds.nodes import NodePoolSpec
from moorage.stackfile.names import default_name

P = TypeVar("P", bound=NodePoolSpec)

TAINT_EFFECTS = {
    "NoSchedule": "NO_SCHEDULE",
    "PreferNoSchedule": "PREFER_NO_SCHEDULE",
    "NoExecute": "NO_EXECUTE",
}
"""From Kubernetes' spelling to that of both clouds."""
_EFFECT_NAMES = {cloud: kubernetes for kubernetes, cloud in TAINT_EFFECTS.items()}
_HELD_SINCE = f"{LABEL_PREFIX}held-since"


@dataclass(frozen=True)
class NodeCount:
    """A pool's real machines, as its instance groups report them."""

    target: int = 0
    running: int = 0
    leaving: int = 0
    """Machines that are being deleted. They count toward neither `target` nor `running`."""
    error: ErrorInfo | None = None
    """Why the missing machines could not be created."""
    missing_permission: str = ""
    """Set if the machines could not be counted. They are then assumed to be running."""
    stale: bool = False
    booting: int = 0
    """Machines that the cloud has found, and that do not run yet."""
    lost: int = 0
    """Machines that have stopped, and for which the cloud has found no others yet."""

    @property
    def note(self) -> str:
        if self.missing_permission:
            return f"its nodes were not counted: grant {self.missing_permission}"
        if not self.target:
            return "0 nodes, which proves nothing about capacity"
        caveat = ", when the cloud last answered" if self.stale else ""
        return f"{self.running} of {self.target} node{'s' * (self.target > 1)} running{caveat}"

    def starting(self, error: ErrorInfo | None) -> int:
        """A machine that has only just been asked for counts too, until there is an error."""
        return self.booting if error else max(self.target - self.running - self.lost, 0)

    def is_enough(self, desired: DesiredResource[P] | None) -> bool:
        """Whether enough nodes run.

        Nodes that an autoscaler adds beyond the file are not awaited.
        """
        if desired and desired.spec.autoscaling:
            return self.running >= min(self.target, desired.spec.size)
        return self.running >= self.target


@dataclass(frozen=True)
class Hold:
    """`hold` raises an autoscaled pool's minimum, from creation until `hold` after it is ready."""

    spec: NodePoolSpec
    labels: Mapping[str, str]
    """The label set that also has the pool's ownership labels. Empty before the pool exists."""

    @property
    def ends(self) -> float | None:
        since = self.labels.get(_HELD_SINCE, "")
        end = int(since) + self.spec.hold if self.spec.hold and since.isdigit() else 0
        return end if end > time.time() else None

    @property
    def is_unstarted(self) -> bool:
        return bool(self.spec.hold and self.spec.autoscaling) and _HELD_SINCE not in self.labels

    @property
    def minimum(self) -> int | None:
        """The raised minimum, while it applies."""
        applies = self.is_unstarted or (self.spec.autoscaling and self.ends)
        return self.spec.size if applies else None

    def start(self) -> tuple[Change, dict[str, str]]:
        """The change that starts the clock, and the label that it writes."""
        return Change(field="hold", after="begins"), {_HELD_SINCE: str(int(time.time()))}


class NodePoolAdapter(ResourceAdapter[C, P], Preemptible, Shrinkable):
    """Its machines are Kubernetes nodes, which are drained before it is deleted."""

    @abstractmethod
    def location_of(self, desired: DesiredResource[P]) -> Location: ...

    @abstractmethod
    async def resize(self, observed: Observation, nodes: int) -> None:
        """Part of `rollback`: ask for a smaller size again."""

    @abstractmethod
    async def listed_counts(self, ref: ResourceRef, within: float) -> tuple[int, int] | None:
        """Wait at most `within` seconds, then give its `size` and `running` from a shared listing.

        None if the listing fails or does not show it. Callers loop on this with no other pause.
        """

    async def known_refs(self, desired: DesiredResource[P], generation: int) -> list[ResourceRef]:
        kind, name = desired.spec.kind, desired.spec.name
        return (
            [ResourceRef(kind=kind, name=name, location=self.location_of(desired))] if name else []
        )

    async def rollback(self, observed: Observation, changes: list[Change]) -> None:
        for change in changes:
            if change.field == "nodes" and change.before < change.after == observed.size:
                await self.resize(observed, change.before)

    async def apply_readiness_rules(
        self, observed: Observation, desired: DesiredResource[P], nodes: NodeCount, hold: Hold
    ) -> None:
        """Keep a pool pending until the stack file's other readiness conditions are met."""
        spec, observed.revisit = desired.spec, hold.ends
        observed.scaled_by = max(observed.size / max(spec.size, 1), 1)
        # A machine holds its quota until it has gone, and a preemptor may be counting on that.
        if nodes.leaving and observed.phase == "ready" and not spec.autoscaling:
            observed.phase, observed.waiting_for = "pending", "its surplus machines to stop"
        if spec.ready_when == "schedulable":
            cluster = self.cloud.peer("kubernetes").cluster(observed.ref.location)
            await await_schedulable(cluster, observed, min(observed.size, spec.size))


def pool_ref(
    desired: DesiredResource[P], location: Location, candidate: Candidate, generation: int
) -> ResourceRef:
    """Each candidate has a default name of its own, so that several can race."""
    spec, suffix = desired.spec, digest([candidate.as_json(), generation], 5)
    name = default_name(desired.stack, desired.key, limit=spec.longest_name, suffix=suffix)
    return ResourceRef(
        kind=spec.kind,
        name=spec.name or name,
        location=location,
        candidate=candidate,
        gpus=spec.size * candidate.count,
    )


def without_unoffered_guesses(
    offerings: list[Offering], guessed: Collection[Candidate]
) -> list[Offering]:
    """Drop `not_offered` refusals in zones that moorage guessed, as the user never named them."""
    offered = [
        each
        for each in offerings
        if each.candidate not in guessed
        or not (each.refusal and each.refusal.class_ == "not_offered")
    ]
    return offered or offerings


def spell_taints(taints: Iterable[Json]) -> list[str]:
    """As kubectl writes them, sorted."""
    return sorted(
        {
            f"{t['key']}={t.get('value', '')}:{_EFFECT_NAMES.get(t.get('effect', ''))}"
            for t in taints
        }
    )
