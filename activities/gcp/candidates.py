"""A pool's candidates, spelled out one zone and one capacity at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from moorage.activities.gcp.documents import dig
from moorage.contracts.base import Json
from moorage.contracts.things import MARK_PREFIX
from moorage.spec.kinds import gke_gpus
from moorage.spec.kinds.gcp import region_of
from moorage.spec.kinds.gke_node_pool import NodePool, PoolCandidate, Reservation

RESERVATION = "reservation:"
VARIANT_LABEL = f"{MARK_PREFIX}variant"


@dataclass(frozen=True)
class Choice:
    written: PoolCandidate
    zones: tuple[str, ...]
    capacity: str
    variant: int = 0
    """Its place in the file, if only its `api` tells it from an earlier candidate."""

    @property
    def candidate(self) -> Json:
        written = self.written
        shape = (written.gpu, written.count, written.machine_type)
        return _candidate(*shape, self.zones, self.capacity, self.variant)


def choices(
    spec: NodePool, region: str, open_zones: Callable[[PoolCandidate], list[str]]
) -> list[Choice]:
    """In order of preference. `open_zones` serves the candidates that name none."""
    found: dict[str, Choice] = {}
    for index, written in enumerate(spec.candidates):
        named = [zone for zone in dict.fromkeys(written.zones) if region_of(zone) == region]
        zones = named if written.zones else open_zones(written)
        groups = [tuple(sorted(zones))] if written.spread and zones else [(z,) for z in zones]
        for capacity in _capacities(written):
            for group in groups:
                choice = Choice(written, group, capacity, _variant(spec, index))
                found.setdefault(str(choice.candidate), choice)
    return list(found.values())


def zones_of(candidate: Json) -> list[str]:
    return list(filter(None, candidate.get("zone", "").split(",")))


def choices_at(spec: NodePool, zones: list[str]) -> list[Choice]:
    """Those that could put a pool in exactly these zones."""
    if not zones:
        return []
    every = choices(spec, region_of(zones[0]), lambda _: zones)
    return [choice for choice in every if list(choice.zones) == zones]


def candidate_of(pool: Json) -> Json:
    """What a pool, in GKE's terms, is made of."""
    config = pool.get("config", {})
    machine = config.get("machineType", "")
    gpu, count = gke_gpus.built_in(machine) or (None, 0)
    for attached in config.get("accelerators", [])[:1]:
        gpu, count = attached.get("acceleratorType"), int(attached.get("acceleratorCount", 1))
    capacity = "spot" if config.get("spot") else "on-demand"
    for name in dig(config, "reservationAffinity.values", [])[:1]:
        capacity = RESERVATION + name
    variant = config.get("labels", {}).get(VARIANT_LABEL, "")
    zones = tuple(sorted(pool.get("locations", [])))
    return _candidate(
        gpu, count, machine, zones, capacity, int(variant) if variant.isdigit() else 0
    )


def _candidate(
    gpu: str | None, count: int, machine: str, zones: tuple[str, ...], capacity: str, variant: int
) -> Json:
    return (
        ({"gpu": gpu, "count": count} if gpu else {})
        | {"machine": machine, "zone": ",".join(zones), "capacity": capacity}
        | ({"variant": variant} if variant else {})
    )


def _capacities(written: PoolCandidate) -> Iterator[str]:
    for kind in written.capacity:
        yield RESERVATION + kind.reservation if isinstance(kind, Reservation) else kind


def _variant(spec: NodePool, index: int) -> int:
    this = spec.candidates[index]
    twins = (
        (other.gpu, other.count, other.machine_type) == (this.gpu, this.count, this.machine_type)
        for other in spec.candidates[:index]
        if other.api != this.api
    )
    return index + 1 if any(twins) else 0
