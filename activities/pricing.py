"""Putting prices, and the clouds' advice on obtainability, on resources and offerings."""

import asyncio

from moorage.activities.providers.registry import Registry, provider_of
from moorage.model.offering import Offering
from moorage.model.price import Quote, price_outputs
from moorage.model.resource import Observation, ResourceRef
from moorage.stackfile.kinds.gcp.base import region_of
from moorage.stackfile.resource import Resource


async def quote(
    registry: Registry, spec: Resource, ref: ResourceRef, *, patient: bool = False
) -> Quote:
    """The price of `ref`, which may exist or be an offering's, and the machines of `spec`.

    A GKE cluster's machines are its system nodes. Fees are apart: see `PriceList.fixed`.
    """
    if not (machines := spec.machines(ref.candidate)):
        return Quote()
    region = ref.location.region or region_of(ref.location.zone_or_region)
    prices = await registry.prices(provider_of(ref.kind).name)
    return await prices.quote(region, machines, patient=patient)


async def with_prices(
    registry: Registry, spec: Resource, offerings: list[Offering], *, patient: bool = False
) -> list[Offering]:
    """The offerings, in the same order, with `price` and `machines`."""
    quotes = await asyncio.gather(
        *(quote(registry, spec, each.ref, patient=patient) for each in offerings)
    )
    return [
        each.model_copy(update=dict(quoted)) for each, quoted in zip(offerings, quotes, strict=True)
    ]


async def with_obtainability(registry: Registry, offerings: list[Offering]) -> list[Offering]:
    """The offerings, in the same order, with `obtainability` where their cloud gives it.

    They must come from `with_prices`. It never raises, but it costs calls, so it is only for
    `order: cheapest`.
    """

    async def advised(offering: Offering) -> Offering:
        prices = await registry.prices(provider_of(offering.ref.kind).name)
        return offering.model_copy(update={"obtainability": await prices.obtainability(offering)})

    return list(await asyncio.gather(*map(advised, offerings)))


def shows_price(spec: Resource, observed: Observation) -> bool:
    """A resource with `candidates` has the outputs `price` and `price_date`."""
    return bool(observed.outputs and spec.gpus_by_candidate())


async def add_price(registry: Registry, spec: Resource, observed: Observation) -> None:
    if shows_price(spec, observed):
        observed.outputs |= price_outputs((await quote(registry, spec, observed.ref)).price)
