"""Pre-flight against Service Quotas."""

from collections import Counter
from collections.abc import Awaitable, Callable

from moorage.activities.providers.aws.errors import raise_quota
from moorage.model.base import Json
from moorage.model.errors import CloudError, ErrorInfo, error_info
from moorage.stackfile.kinds.aws.sagemaker_endpoint import Offer


class EndpointQuotas:
    """The listing is long, so it is kept. A kept one may let an offer pass, but never refuse it."""

    def __init__(self, listing: Callable[..., Awaitable[list[Json]]]) -> None:
        self._listing = listing
        self._kept: dict[str, dict[str, float]] = {}

    async def refusal(self, offer: Offer) -> ErrorInfo | None:
        region = offer.region
        if region not in self._kept or _refusal(offer, self._kept[region]):
            self._kept[region] = await self._read(region)
        return _refusal(offer, self._kept[region])

    async def _read(self, region: str) -> dict[str, float]:
        request = {"ServiceCode": "sagemaker", "MaxResults": 100}
        try:
            quotas = await self._listing(
                "service-quotas", region, "ListServiceQuotas", "Quotas", **request
            )
        except CloudError:
            return {}
        return {quota["QuotaName"]: quota["Value"] for quota in quotas if "Value" in quota}


def _refusal(offer: Offer, limits: dict[str, float]) -> ErrorInfo | None:
    """Usage is not counted: only what could not fit in an empty account is refused."""
    needs = Counter[tuple[str, ...]]()
    for fleet in offer.fleets:
        if "CapacityReservationConfig" not in fleet.variant.api:  # It may draw on another quota.
            needs[fleet.types] += fleet.instances
    for types, need in needs.items():
        names = [f"{each} for endpoint usage" for each in types]
        limit = sum(limits.get(name, need) for name in names)
        if limit < need:
            message = (
                f"the quota for {', '.join(types)} in {offer.region} is {limit:g} instances, "
                f"and the endpoint needs {need}"
            )
            first = need - (limit - limits[names[0]])  # The other pools give the rest.
            advice = raise_quota(names[0], f" in {offer.region} to at least {first:g}")
            return error_info("quota", message, advice)
    return None
