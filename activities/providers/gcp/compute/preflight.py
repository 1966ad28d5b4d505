"""Checks against Compute Engine before a create. A check that cannot be read refuses nothing."""

import asyncio
from dataclasses import dataclass

from moorage.activities.providers.gcp import errors
from moorage.activities.providers.gcp.client import Google
from moorage.activities.providers.gcp.compute.quota import PREEMPTIBLE, spot_metric
from moorage.activities.providers.gcp.documents import dig, tail
from moorage.activities.support.calls import Call
from moorage.model.base import Json
from moorage.model.candidate import Candidate, CapacityType
from moorage.model.errors import CloudError, ErrorInfo, error_info
from moorage.stackfile.kinds.gcp.base import region_of
from moorage.stackfile.kinds.gcp.gpu_table import GPUS


@dataclass(frozen=True)
class Preflight:
    google: Google
    project: str
    counts_usage: bool = True
    """False to refuse only what could not fit in an empty project."""

    async def zones(self, region: str) -> list[str]:
        found = await self._read("regions.get", region, f"/regions/{region}") or {}
        return sorted(tail(link) for link in found.get("zones", []))

    async def refusal(self, candidate: Candidate, gpus: int) -> ErrorInfo | None:
        zones, gpu = candidate.zones, candidate.gpu
        types = [("acceleratorTypes", gpu)] if gpu else []
        types.append(("machineTypes", candidate.machine))
        checks = [self._not_offered(zone, kind, name) for zone in zones for kind, name in types]
        if gpus:
            checks.append(self.over_quota(candidate, gpus, region_of(zones[0])))
        return next(filter(None, await asyncio.gather(*checks)), None)

    async def _not_offered(self, zone: str, kind: str, name: str) -> ErrorInfo | None:
        if "custom" in name:
            return None
        if await self._read(f"{kind}.get", region_of(zone), f"/zones/{zone}/{kind}/{name}") is None:
            return error_info("not_offered", f"{zone} does not offer {name}")
        return None

    async def over_quota(self, candidate: Candidate, gpus: int, region: str) -> ErrorInfo | None:
        if candidate.reservation:  # It already has its quota.
            return None
        places = await asyncio.gather(
            self._read("regions.get", region, f"/regions/{region}"),
            self._read("projects.get", "global", ""),
        )
        quotas = {q["metric"]: q for place in places for q in (place or {}).get("quotas", [])}
        known = GPUS.get(candidate.gpu)
        metric = known.quota if known else None
        if metric and candidate.capacity in PREEMPTIBLE:
            metric = spot_metric(metric, quotas)
        for name, place in ((metric, region), ("GPUS_ALL_REGIONS", "the project")):
            quota = quotas.get(name, {})
            limit, used = quota.get("limit", -1), quota.get("usage", 0)
            if limit >= 0 and (used if self.counts_usage else 0) + gpus > limit:
                if await self._has_open_reservation(candidate):
                    return None
                message = f"{name} in {place} is {limit:g} with {used:g} in use; {gpus} needed"
                return error_info("quota", message, errors.raise_quota(name))
        return None

    async def _has_open_reservation(self, candidate: Candidate) -> bool:
        """On-demand machines take idle reserved ones, which already count as quota in use."""
        if candidate.capacity != CapacityType.ON_DEMAND:
            return False
        listings = await asyncio.gather(
            *(
                self._read("reservations.list", region_of(zone), f"/zones/{zone}/reservations")
                for zone in candidate.zones
            )
        )
        return any(
            dig(each, "specificReservation.instanceProperties.machineType") == candidate.machine
            and int(dig(each, "specificReservation.count", 0))
            > int(dig(each, "specificReservation.inUseCount", 0))
            for listing in listings
            for each in (listing or {}).get("items", [])
            if not each.get("specificReservationRequired")
        )

    async def _read(self, name: str, region: str, path: str) -> Json | None:
        """None if Google says that the resource does not exist; empty if the read failed."""
        call = Call("compute", region, name, write=False)
        try:
            return await self.google.get(call, f"projects/{self.project}{path}")
        except CloudError as error:
            # A 404 may be about the project instead, which is no lack of capacity.
            absent = error.info.class_ in ("not_found", "not_offered")
            return None if absent and tail(path) in error.info.message else {}
