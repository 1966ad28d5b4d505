"""A pool's offerings, one zone at a time."""

import asyncio

from moorage.activities.providers.base import DesiredResource
from moorage.activities.providers.gcp.client import Google
from moorage.activities.providers.gcp.compute.preflight import Preflight
from moorage.activities.providers.gcp.gke.pool_requests import candidates_for
from moorage.activities.providers.node_pools import pool_ref, without_unoffered_guesses
from moorage.model.base import Json
from moorage.model.candidate import Candidate
from moorage.model.errors import error_info
from moorage.model.location import Location
from moorage.model.offering import Offering
from moorage.stackfile.kinds.gcp.base import region_of
from moorage.stackfile.kinds.gcp.gke_node_pool import NodePool, PoolCandidate


async def pool_offerings(
    google: Google, desired: DesiredResource[NodePool], location: Location, generation: int
) -> list[Offering]:
    spec, region = desired.spec, region_of(location.zone_or_region)
    preflight = Preflight(google, location.project)
    anywhere: list[str] = []
    if not all(entry.zones for entry in spec.candidates):
        anywhere = await _zones_around(preflight, location.zone_or_region)

    candidates: list[Candidate] = []
    guessed: list[Candidate] = []
    requests: list[tuple[Candidate, Json]] = []
    for number, entry in enumerate(spec.candidates, 1):
        for candidate in _expand(entry, region, anywhere):
            if (candidate, entry.api) in requests:
                continue
            requests.append((candidate, entry.api))
            if candidate in candidates:  # It differs from an earlier one only in `api`.
                candidate = candidate.model_copy(update={"entry": number})
            candidates.append(candidate)
            guessed += [] if entry.zones else [candidate]

    async def offering(candidate: Candidate) -> Offering:
        ref = pool_ref(desired, location, candidate, generation)
        zones, hardware = ",".join(candidate.zones), candidate.gpu or candidate.machine
        pool = f"gcp/{zones}/{hardware}/{candidate.capacity_name}" if spec.size else ""
        refusal = await preflight.refusal(candidate, ref.gpus)
        return Offering(ref=ref, region=region, capacity_pool=pool, refusal=refusal)

    if candidates:
        return without_unoffered_guesses(await asyncio.gather(*map(offering, candidates)), guessed)
    nowhere = pool_ref(desired, location, Candidate(region=region), generation)
    message = f"none of the pool's zones is in its cluster's region, {region}"
    return [Offering(ref=nowhere, region=region, refusal=error_info("not_offered", message))]


def _expand(entry: PoolCandidate, region: str, anywhere: list[str]) -> list[Candidate]:
    """Every zone on the first capacity type, then every zone on the next."""
    zones = [zone for zone in dict.fromkeys(entry.zones or anywhere) if region_of(zone) == region]
    places = [zones] if entry.spread and zones else [[zone] for zone in zones]
    by_capacity = zip(*(candidates_for(entry, place) for place in places), strict=True)
    return [candidate for in_each_zone in by_capacity for candidate in in_each_zone]


async def _zones_around(preflight: Preflight, location: str) -> list[str]:
    """The cluster's own zone first. A wrong guess costs one refused create."""
    region = region_of(location)
    zones = await preflight.zones(region) or [f"{region}-{letter}" for letter in "abc"]
    return list(dict.fromkeys(zones if location == region else [location, *zones]))
