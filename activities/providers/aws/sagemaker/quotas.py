"""Pre-flight against Service Quotas."""

from collections import Counter
from collections.abc import Awaitable, Callable

from moorage.activities.providers.aws.errors import raise_quota
from moorage.activities.support.recent import recent
from moorage.model.base import Json
from moorage.model.errors import CloudError, ErrorInfo, error_info
from moorage.stackfile.kinds.aws.sagemaker_endpoint import Offer

_KEPT_FOR = 300


class EndpointQuotas:
    """The listing is long, so it is kept. A kept one may let an offer pass, but never refuse it."""

    def __init__(self, listing: Callable[..., Awaitable[list[Json]]]) -> None:
        self._listing = listing
        self._kept = recent(_KEPT_FOR)

    async def refusal(self, offer: Offer) -> ErrorInfo | None:
        limits = self._kept.get(offer.region)
        if limits is None or _refusal(offer, limits):
            try:
                limits = self._kept[offer.region] = await self._read(offer.region)
            except CloudError:
                return None  # The create will tell.
        return _refusal(offer, limits)

    async def _read(self, region: str) -> dict[str, float]:
        request = {"ServiceCode": "sagemaker", "MaxResults": 100}
        quotas = await self._listing(
            "service-quotas", region, "ListServiceQuotas", "Quotas", **request
        )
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
