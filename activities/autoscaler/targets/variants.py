"""A SageMaker variant as an autoscaling target."""

from functools import partial

from moorage.activities.autoscaler.targets.base import Claim, Fleet, FleetStatus
from moorage.activities.providers.aws.autoscaling.reads import ScalingReads
from moorage.activities.providers.aws.autoscaling.requests import Target
from moorage.activities.providers.aws.client import Aws
from moorage.activities.providers.aws.sagemaker.client import SageMaker
from moorage.activities.providers.aws.sagemaker.endpoint_changes import variants_of
from moorage.activities.support.polling import with_retries
from moorage.model.autoscaling import KIND
from moorage.model.errors import CloudError
from moorage.model.resource import LABEL_PREFIX, ResourceRef

_TAG_PREFIX = f"{LABEL_PREFIX}autoscaled-by:"
"""The claim is a tag on the endpoint. Its key is this prefix plus the variant's name."""


def _ref(region: str, endpoint: str, variant: str) -> ResourceRef:
    return Target(region, endpoint, variant).ref.model_copy(update={"kind": KIND})


async def find_variant(
    aws: Aws, region: str, endpoint: str, variant: str | None
) -> ResourceRef | None:
    """None if the endpoint does not name its variants yet."""
    if variant is None:
        names = list(variants_of(await SageMaker(aws, region).describe("Endpoint", endpoint) or {}))
        if len(names) > 1:
            message = f"endpoint `{endpoint}` has several variants: {', '.join(names)}"
            raise CloudError("invalid", message, "set `variant`")
        variant = next(iter(names), None)
    return _ref(region, endpoint, variant) if variant else None


async def claimed_variants(aws: Aws, region: str) -> list[ResourceRef]:
    sagemaker = SageMaker(aws, region)
    tagged = {
        each["EndpointName"]: await with_retries(partial(sagemaker.tags_of, each["EndpointArn"]))
        for each in await sagemaker.listing("Endpoint")
    }
    return [
        _ref(region, endpoint, key.removeprefix(_TAG_PREFIX)).with_ownership(claim.ownership)
        for endpoint, tags in tagged.items()
        for key, text in (tags or {}).items()
        if key.startswith(_TAG_PREFIX) and (claim := Claim.parse(text))
    ]


class Variant(Fleet):
    def __init__(self, aws: Aws, ref: ResourceRef) -> None:
        self.aws, self.target = aws, Target.of(ref)
        self._sagemaker = SageMaker(aws, self.target.region)
        self._tag = _TAG_PREFIX + self.target.variant

    async def observe(self) -> FleetStatus | None:
        live = await self._sagemaker.describe("Endpoint", self.target.endpoint)
        variant = variants_of(live or {}).get(self.target.variant)
        if live is None or variant is None:
            return None
        tags = await self._sagemaker.tags_of(live["EndpointArn"]) or {}
        replicas, ready = (variant.get(f"{n}InstanceCount", 0) for n in ("Desired", "Current"))
        return FleetStatus(replicas, ready, Claim.parse(tags.get(self._tag, "")), live)

    async def other_scaler(self, status: FleetStatus) -> str | None:
        if "CurrentServerlessConfig" in variants_of(status.live)[self.target.variant]:
            return "SageMaker, as it is serverless"
        registered = await ScalingReads(self.aws).target(self.target)
        return "Application Auto Scaling" if registered else None

    async def claim(self, status: FleetStatus, claim: Claim | None) -> None:
        add, remove = ({self._tag: str(claim)}, []) if claim else ({}, [self._tag])
        await self._sagemaker.retag(status.live["EndpointArn"], add, remove)

    async def scale(self, status: FleetStatus, replicas: int) -> None:
        if (state := status.live["EndpointStatus"]) != "InService":
            raise CloudError("conflict", f"the endpoint is {state}, so it cannot be scaled yet")
        await self._sagemaker.call(
            "UpdateEndpointWeightsAndCapacities",
            EndpointName=self.target.endpoint,
            DesiredWeightsAndCapacities=[
                {"VariantName": self.target.variant, "DesiredInstanceCount": replicas}
            ],
        )
