"""A SageMaker variant, as something to scale."""

from functools import partial

from moorage.activities.autoscaler.targets.base import Claim, Fleet, Standing
from moorage.activities.providers.aws.autoscaling.reads import ScalingReads
from moorage.activities.providers.aws.autoscaling.requests import Target
from moorage.activities.providers.aws.client import Aws
from moorage.activities.providers.aws.sagemaker.client import SageMaker
from moorage.activities.providers.aws.sagemaker.endpoint_changes import variants_of
from moorage.activities.support.polling import patiently
from moorage.model.autoscaling import KIND
from moorage.model.errors import CloudError
from moorage.model.resource import MARK_PREFIX, Handle

_TAG_PREFIX = f"{MARK_PREFIX}autoscaled-by:"
"""On the endpoint, followed by the variant's name."""


def _handle(region: str, endpoint: str, variant: str) -> Handle:
    return Target(region, endpoint, variant).handle.model_copy(update={"kind": KIND})


async def find_variant(aws: Aws, region: str, endpoint: str, variant: str | None) -> Handle | None:
    """None if the endpoint does not name its variants yet."""
    if variant is None:
        names = list(variants_of(await SageMaker(aws, region).describe("Endpoint", endpoint) or {}))
        if len(names) > 1:
            message = f"endpoint `{endpoint}` has several variants: {', '.join(names)}"
            raise CloudError("invalid", message, "set `variant`")
        variant = next(iter(names), None)
    return _handle(region, endpoint, variant) if variant else None


async def claimed_variants(aws: Aws, region: str) -> list[Handle]:
    sagemaker = SageMaker(aws, region)
    tagged = {
        each["EndpointName"]: await patiently(partial(sagemaker.tags_of, each["EndpointArn"]))
        for each in await sagemaker.listing("Endpoint")
    }
    return [
        _handle(region, endpoint, key.removeprefix(_TAG_PREFIX)).marked(claim.mark)
        for endpoint, tags in tagged.items()
        for key, text in (tags or {}).items()
        if key.startswith(_TAG_PREFIX) and (claim := Claim.parse(text))
    ]


class Variant(Fleet):
    def __init__(self, aws: Aws, handle: Handle) -> None:
        self.aws, self.target = aws, Target.of(handle)
        self._sagemaker = SageMaker(aws, self.target.region)
        self._tag = _TAG_PREFIX + self.target.variant

    async def look(self) -> Standing | None:
        live = await self._sagemaker.describe("Endpoint", self.target.endpoint)
        variant = variants_of(live or {}).get(self.target.variant)
        if live is None or variant is None:
            return None
        tags = await self._sagemaker.tags_of(live["EndpointArn"]) or {}
        replicas, ready = (variant.get(f"{n}InstanceCount", 0) for n in ("Desired", "Current"))
        return Standing(replicas, ready, Claim.parse(tags.get(self._tag, "")), live)

    async def rival(self, standing: Standing) -> str | None:
        if "CurrentServerlessConfig" in variants_of(standing.live)[self.target.variant]:
            return "SageMaker, as it is serverless"
        registered = await ScalingReads(self.aws).target(self.target)
        return "Application Auto Scaling" if registered else None

    async def claim(self, standing: Standing, claim: Claim | None) -> None:
        add, remove = ({self._tag: str(claim)}, []) if claim else ({}, [self._tag])
        await self._sagemaker.retag(standing.live["EndpointArn"], add, remove)

    async def scale(self, standing: Standing, replicas: int) -> None:
        if (status := standing.live["EndpointStatus"]) != "InService":
            raise CloudError("conflict", f"the endpoint is {status}, so it cannot be scaled yet")
        await self._sagemaker.call(
            "UpdateEndpointWeightsAndCapacities",
            EndpointName=self.target.endpoint,
            DesiredWeightsAndCapacities=[
                {"VariantName": self.target.variant, "DesiredInstanceCount": replicas}
            ],
        )
