"""Every pool's size and running nodes, from one listing of its project's instance groups."""

from moorage.activities.providers.gcp.client import Google
from moorage.activities.providers.gcp.compute.instance_groups import list_groups, zone_and_name
from moorage.activities.providers.gcp.documents import dig
from moorage.activities.providers.gcp.gke.client import Gke, named
from moorage.model.base import Json
from moorage.model.resource import ResourceRef


class PoolCounts:
    """Only GKE knows which groups are a pool's, so their names are remembered."""

    def __init__(self, google: Google, gke: Gke) -> None:
        self._google, self._gke = google, gke
        self._groups: dict[str, set[str]] = {}

    def remember(self, ref: ResourceRef, pool: Json | None) -> None:
        if urls := (pool or {}).get("instanceGroupUrls"):
            self._groups[ref.address] = set(map(zone_and_name, urls))
        else:
            self._groups.pop(ref.address, None)

    async def next(self, ref: ResourceRef, within: float) -> tuple[int, int] | None:
        listed = await list_groups(self._google, ref.location.project, within)
        groups = self._among(listed, ref)
        if not groups:  # It is new to this worker, or an upgrade has replaced its groups.
            self.remember(ref, await self._find(ref))
            groups = self._among(listed, ref)
        if not groups:
            return None
        return (
            sum(group.get("targetSize", 0) for group in groups),
            sum(dig(group, "currentActions.none", 0) for group in groups),
        )

    def _among(self, listed: dict[str, Json], ref: ResourceRef) -> list[Json]:
        """All of the pool's groups, or none."""
        names = self._groups.get(ref.address, set())
        return [listed[name] for name in names] if names <= listed.keys() else []

    async def _find(self, ref: ResourceRef) -> Json | None:
        at = ref.location
        cluster = named(await self._gke.clusters(at.project, at.zone_or_region), at.cluster) or {}
        return named(cluster.get("nodePools", []), ref.name)
