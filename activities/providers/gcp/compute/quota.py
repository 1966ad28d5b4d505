"""The GPU quotas that a pool uses, and what is free of them."""

import asyncio

from moorage.activities.providers.gcp.client import Google
from moorage.activities.support.calls import Call
from moorage.model.candidate import CapacityType
from moorage.model.resource import ResourceRef
from moorage.stackfile.kinds.gcp.base import region_of
from moorage.stackfile.kinds.gcp.gpu_table import GPUS

_EVERYWHERE = "GPUS_ALL_REGIONS"


def quota_usage(pool: ResourceRef) -> dict[str, float]:
    return dict.fromkeys(_metrics(pool), pool.gpus) if pool.gpus else {}


async def headroom(google: Google, pool: ResourceRef) -> dict[str, float | None]:
    """Only some projects have the global quota. The newest GPUs have none that can be read here."""
    root, region = f"projects/{pool.location.project}", region_of(pool.location.zone_or_region)
    places = await asyncio.gather(
        google.get(Call("compute", region, "regions.get", write=False), f"{root}/regions/{region}"),
        google.get(Call("compute", "global", "projects.get", write=False), root),
    )
    quotas = [quota for place in places for quota in place.get("quotas", [])]
    free = {q["metric"]: q["limit"] - q.get("usage", 0) for q in quotas if q.get("limit", -1) >= 0}
    return {
        name: free.get(metric)
        for name, metric in _metrics(pool).items()
        if metric in free or metric != _EVERYWHERE
    }


def _metrics(pool: ResourceRef) -> dict[str, str]:
    """Google's quota metrics, keyed by a name that includes the scope. A reservation uses none."""
    gpu, capacity = pool.candidate.gpu, pool.candidate.capacity
    if not gpu or pool.candidate.reservation:
        return {}
    metric = (GPUS[gpu].quota if gpu in GPUS else None) or gpu
    metric = f"PREEMPTIBLE_{metric}" if capacity == CapacityType.SPOT else metric
    project, region = pool.location.project, region_of(pool.location.zone_or_region)
    return {f"{project}/{region}/{metric}": metric, f"{project}/{_EVERYWHERE}": _EVERYWHERE}
