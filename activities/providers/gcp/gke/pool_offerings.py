"""A pool's candidates, one zone at a time."""

import asyncio

from moorage.activities.providers.base import DesiredResource
from moorage.activities.providers.gcp.client import Google
from moorage.activities.providers.gcp.compute.preflight import Preflight
from moorage.activities.providers.gcp.gke.pool_requests import candidate_for, capacities
from moorage.model.base import Json, digest
from moorage.model.errors import error_info
from moorage.model.resource import ResourceRef, Offering
from moorage.stackfile.kinds.gcp.base import region_of
from moorage.stackfile.kinds.gcp.gke_node_pool import NodePool, PoolCandidate
from moorage.stackfile.names import default_name


async def pool_options(
    google: Google, desired: DesiredResource[NodePool], where: dict[str, str], generation: int
) -> list[Offering]:
    spec, region = desired.spec, region_of(where["location"])
    preflight = Preflight(google, where["project"])
    anywhere: list[str] = []
    if not all(entry.zones for entry in spec.candidates):
        anywhere = await _zones_around(preflight, where["location"])

    named: list[Json] = []
    guessed: list[Json] = []
    requests: list[tuple[Json, Json]] = []
    for number, entry in enumerate(spec.candidates, 1):
        for candidate in _expand(entry, region, anywhere):
            if (candidate, entry.api) in requests:
                continue
            requests.append((dict(candidate), entry.api))
            if candidate in named:  # It differs from an earlier one only in `api`.
                candidate["entry"] = number
            named.append(candidate)
            guessed += [] if entry.zones else [candidate]

    async def offering(candidate: Json) -> Offering:
        suffix = digest([candidate, generation], 5)
        name = default_name(desired.stack, desired.key, limit=spec.longest_name, suffix=suffix)
        gpus = spec.size * candidate.get("count", 0)
        ref = ResourceRef(
            kind=spec.kind, name=spec.name or name, where=where, candidate=candidate, gpus=gpus
        )
        goods = candidate.get("gpu") or candidate["machine"]
        capacity_pool = (
            f"gcp/{candidate['zone']}/{goods}/{candidate['capacity']}" if spec.size else ""
        )
        refusal = await preflight.refusal(candidate, gpus)
        return Offering(ref=ref, region=region, capacity_pool=capacity_pool, refusal=refusal)

    options = await asyncio.gather(*map(offering, named))
    # Nobody asked for a zone that was only guessed, so its not offering the GPU is no news.
    offered = [
        each
        for each in options
        if each.ref.candidate not in guessed
        or not (each.refusal and each.refusal.class_ == "not_offered")
    ]
    if offered or options:
        return offered or options
    nowhere = ResourceRef(
        kind=spec.kind, name=desired.key, where=where, candidate={"region": region}
    )
    error = error_info(
        "not_offered", f"none of the pool's zones is in its cluster's region, {region}"
    )
    return [Offering(ref=nowhere, region=region, refusal=error)]


def _expand(entry: PoolCandidate, region: str, anywhere: list[str]) -> list[Json]:
    zones = [zone for zone in dict.fromkeys(entry.zones or anywhere) if region_of(zone) == region]
    places = [zones] if entry.spread and zones else [[zone] for zone in zones]
    return [candidate_for(entry, kind, place) for kind in capacities(entry) for place in places]


async def _zones_around(preflight: Preflight, location: str) -> list[str]:
    """The cluster's own zone first. A wrong guess costs one refused create."""
    region = region_of(location)
    zones = await preflight.zones(region) or [f"{region}-{letter}" for letter in "abc"]
    return list(dict.fromkeys(zones if location == region else [location, *zones]))
