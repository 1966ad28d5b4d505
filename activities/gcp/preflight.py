"""What can be known of a candidate without a create. What cannot be read refuses nothing."""

import asyncio

from moorage.activities.calls import Call
from moorage.activities.gcp.candidates import RESERVATION, Choice, choices
from moorage.activities.gcp.cloud import Google
from moorage.activities.gcp.documents import dig, tail
from moorage.activities.gcp.errors import raise_quota
from moorage.contracts.base import Json
from moorage.contracts.faults import CloudError, Fault, fault
from moorage.spec.kinds.gke_gpus import GPUS
from moorage.spec.kinds.gke_node_pool import NodePool, PoolCandidate

_ALL_GPUS = "GPUS_ALL_REGIONS"
_WITHDRAWN = ("OBSOLETE", "DELETED")


async def region_zones(google: Google, project: str, region: str) -> list[str]:
    call = Call("compute", region, "regions.get", write=False)
    answer = await google.get(call, f"projects/{project}/regions/{region}")
    return sorted(map(tail, answer.get("zones", [])))


class Preflight:
    """One look at one region, in which each thing is read once."""

    def __init__(self, google: Google, project: str, region: str) -> None:
        self._google = google
        self._project = project
        self._region = region
        self._answers: dict[str, asyncio.Future[Json | None]] = {}

    async def choices(self, spec: NodePool, cluster_zones: list[str]) -> list[Choice]:
        """Candidates that name no zone get those that offer their GPU, the cluster's own first."""
        unzoned = {written.gpu for written in spec.candidates if not written.zones}
        region = await self._region_facts() if unzoned else {}
        others = sorted(map(tail, region.get("zones", [])))
        zones = list(dict.fromkeys([*cluster_zones, *others]))
        places = [(zone, gpu) for zone in zones for gpu in unzoned if gpu]
        lacking = await asyncio.gather(*(self._gpu_refusal(*place) for place in places))
        refused = {place for place, refusal in zip(places, lacking, strict=True) if refusal}

        def open_zones(written: PoolCandidate) -> list[str]:
            # If no zone offers it, one is kept so that the refusal is seen.
            return [zone for zone in zones if (zone, written.gpu) not in refused] or zones[:1]

        return choices(spec, self._region, open_zones)

    async def refusal(self, choice: Choice, nodes: int) -> Fault | None:
        written = choice.written
        checks = [self._machine_refusal(zone, written.machine_type) for zone in choice.zones]
        if gpu := written.gpu:
            checks = [*(self._gpu_refusal(zone, gpu) for zone in choice.zones), *checks]
            if nodes and not choice.capacity.startswith(RESERVATION):  # It holds its quota already.
                checks.append(self._quota_refusal(gpu, nodes * written.count, choice.capacity))
        return next(filter(None, await asyncio.gather(*checks)), None)

    async def _gpu_refusal(self, zone: str, gpu: str) -> Fault | None:
        listing = await self._read("acceleratorTypes.list", f"/zones/{zone}/acceleratorTypes")
        if not listing or listing.get("nextPageToken"):
            return None
        for each in listing.get("items", []):
            if each["name"] == gpu and dig(each, "deprecated.state") not in _WITHDRAWN:
                return None
        successor = GPUS[gpu].successor if gpu in GPUS else None
        advice = f"it is retired; try {successor}" if successor else None
        return fault("not_offered", f"{gpu} is not offered in {zone}", advice)

    async def _machine_refusal(self, zone: str, machine: str) -> Fault | None:
        if "custom-" in machine:
            return None
        if await self._read("machineTypes.get", f"/zones/{zone}/machineTypes/{machine}") is None:
            return fault("not_offered", f"{machine} is not offered in {zone}")
        return None

    async def _quota_refusal(self, gpu: str, needed: int, capacity: str) -> Fault | None:
        region, project = await asyncio.gather(self._region_facts(), self._read("projects.get", ""))
        regional, overall = _quotas(region), _quotas(project or {})
        metric = GPUS[gpu].quota if gpu in GPUS else None
        # Spot machines draw on the ordinary quota only where the project has none for spot.
        spot_metric = f"PREEMPTIBLE_{metric}"
        if capacity == "spot" and dig(regional, f"{spot_metric}.limit") != 0:
            metric = spot_metric
        limits = {self._region: regional.get(metric or ""), self._project: overall.get(_ALL_GPUS)}
        for place, quota in limits.items():
            if quota and 0 <= quota["limit"] < quota.get("usage", 0) + needed:
                return fault(
                    "quota",
                    f"{needed} of {quota['metric']} needed, but {place} has a limit of "
                    f"{quota['limit']:g} with {quota.get('usage', 0):g} in use",
                    raise_quota(quota["metric"]),
                )
        return None

    async def _region_facts(self) -> Json:
        return await self._read("regions.get", f"/regions/{self._region}") or {}

    async def _read(self, name: str, path: str) -> Json | None:
        """None if there is no such thing, and empty if that is not known."""
        if path not in self._answers:
            self._answers[path] = asyncio.ensure_future(self._try(name, path))
        return await self._answers[path]

    async def _try(self, name: str, path: str) -> Json | None:
        call = Call("compute", self._region, name, write=False)
        try:
            return await self._google.get(call, f"projects/{self._project}{path}")
        except CloudError as error:
            about_it = bool(path) and tail(path) in error.fault.message
            return None if about_it and error.fault.class_ in ("not_found", "not_offered") else {}


def _quotas(place: Json) -> dict[str, Json]:
    return {quota["metric"]: quota for quota in place.get("quotas", []) if "limit" in quota}
