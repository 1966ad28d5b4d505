"""A SageMaker endpoint, with its models and its config."""

from typing import Literal

from pydantic import Field

from moorage.spec.fields import Api, Duration, Many, Spec, Text
from moorage.spec.resource import Placement, Resource


class Container(Spec):
    image: str | None = None
    data: str | None = None
    """An S3 archive, or a prefix that ends in `/` for uncompressed weights."""
    environment: dict[str, Text] = {}
    hostname: str | None = None
    api: Api = {}
    """Further fields of SageMaker's ContainerDefinition."""


class Model(Spec):
    """One container given in place, or several under `containers`."""

    role: str | None = None
    image: str | None = None
    data: str | None = None
    environment: dict[str, Text] = {}
    containers: list[Container] = []
    api: Api = {}
    """Further fields of CreateModel."""


class Variant(Spec):
    """What a variant leaves out comes from the endpoint."""

    name: str
    model: Model | None = None
    instances: int | None = Field(default=None, ge=1)
    instance_type: str | None = None
    """Pins the variant to one type, whichever candidate wins."""
    weight: float | None = Field(default=None, ge=0)
    api: Api = {}
    """Further fields of SageMaker's ProductionVariant."""


class EndpointCandidate(Spec):
    region: str
    instance_types: Many[str] = []
    """Tried one at a time. May be left out if every variant pins its own or is serverless."""
    pooled: bool = False
    """Offer all the types at once as instance pools, and let SageMaker choose."""
    model: Model | None = None
    """Overrides for this region, laid over every variant's model."""
    api: Api = {}


class Rollout(Spec):
    """How an update replaces the fleet."""

    strategy: Literal["blue-green", "canary", "linear", "rolling"] = "blue-green"
    percent: int | None = None
    """The share of the fleet in the canary, or in each step or batch."""
    interval: Duration | None = None
    alarms: Many[str] = []
    """CloudWatch alarms that roll the update back."""
    api: Api = {}
    """Further fields of SageMaker's DeploymentConfig."""


class Endpoint(Resource):
    """`api` takes further fields of CreateEndpointConfig."""

    kind: Literal["sagemaker.endpoint"]
    model: Model | None = None
    instances: int = Field(default=1, ge=1)
    variants: list[Variant] = []
    """By default there is one, named AllTraffic."""
    candidates: Many[EndpointCandidate]
    download_timeout: Duration | None = None
    startup_timeout: Duration | None = None
    volume_gb: int | None = None
    """Left out for instance types that have local disks."""
    rollout: Rollout | None = None
    tags: dict[str, Text] = {}
    placement: Placement = Placement()

    outputs = ("name", "arn", "region", "instance_type", "variant", "gpu", "count", "url")
    default_timeout = 2 * 3600
    redeploys = True

    def strategy(self) -> Placement:
        return self.placement
