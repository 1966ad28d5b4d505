"""A SageMaker endpoint, with its models, its config and its inference components."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

from pydantic import Field, model_validator

from moorage.model.candidate import Candidate
from moorage.model.graph import KeepPolicy
from moorage.prices.quotes import Machines
from moorage.stackfile.fields import Api, Dollars, Duration, Many, Spec, Text
from moorage.stackfile.keep import Return
from moorage.stackfile.kinds.aws.by_gpu import Gpu, types_for
from moorage.stackfile.kinds.aws.instances import Instance, gpus_per_node, most_gpus_per_node
from moorage.stackfile.kinds.aws.sagemaker_model import Container, Model
from moorage.stackfile.names import default_name
from moorage.stackfile.problems import Path, Problem
from moorage.stackfile.resource import Placement, Resource

NAME_LIMIT = 63
DEFAULT_VARIANT = "AllTraffic"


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

    @property
    def serverless(self) -> bool:
        return "ServerlessConfig" in self.api

    @property
    def follows_candidate(self) -> bool:
        return not (self.instance_type or self.serverless or "InstancePools" in self.api)


class Component(Spec):
    """A model that shares the endpoint's instances with others, and is scaled by itself."""

    name: str | None = None
    """What callers name, unique in the region. By default the endpoint's name and its key."""
    model: Model | None = None
    gpus: int | None = Field(default=None, ge=0)
    """For each copy. By default 1 on types that have accelerators."""
    cpus: float | None = Field(default=None, ge=0.25)
    memory_mb: int = Field(default=1024, ge=128)
    """A reservation, not a limit. SageMaker offers copies far less than an instance has."""
    copies: int | None = Field(default=None, ge=1)
    """Without it there is one at first, and the count is left to autoscaling."""
    api: Api = {}
    """Further fields of SageMaker's InferenceComponentSpecification."""

    @property
    def first_copies(self) -> int:
        return self.copies or 1

    def gpus_on(self, fleet: "Fleet") -> int:
        return int(fleet.has_accelerators) if self.gpus is None else self.gpus


class EndpointCandidate(Spec):
    region: str
    instance_types: Many[str] = []
    """Tried one at a time. May be left out if every variant pins its own or is serverless."""
    gpu: Gpu | None = None
    """In place of `instance_types`: the smallest types that hold this GPU."""
    count: int | None = Field(default=None, ge=1)
    """GPUs in each machine, 1 by default."""
    pooled: bool = False
    """Offer all the types at once as instance pools, and let SageMaker choose."""
    inference_ami: str | None = None
    """In place of the endpoint's."""
    model: Model | None = None
    """Overrides for this region, laid over every variant's or component's model."""
    components: dict[str, Model] = {}
    """Overrides for this region of one component's model, by its key."""
    price: Dollars | None = None
    """US dollars for one machine and hour, in place of the list price."""
    api: Api = {}
    """Further fields of CreateEndpointConfig, for this region."""

    @model_validator(mode="after")
    def _take_types_from_gpu(self) -> Self:
        if self.gpu or self.count:
            self.instance_types = types_for(self.gpu, self.count, self.instance_types, "ml.")
        return self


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


@dataclass(frozen=True)
class Fleet:
    """One variant on one offer, with nothing left to inherit."""

    variant: Variant
    model: Model
    types: tuple[str, ...]
    """Several for instance pools; none if serverless."""
    instances: int
    inference_ami: str | None = None
    components: dict[str, Model] = field(default_factory=dict)
    """By key. If there are any, they run in place of `model`."""
    max_instances: int | None = None

    @property
    def most(self) -> int:
        """The instances that it may reach with no scaling resource."""
        return self.max_instances or self.instances

    @property
    def gpus(self) -> int:
        return self.most * gpus_per_node(map(Instance.of, self.types))

    @property
    def has_accelerators(self) -> bool:
        return any(Instance.of(each).has_accelerators for each in self.types)

    @property
    def containers(self) -> list[Container]:
        models = self.components.values() or [self.model]
        return [container for model in models for container in model.containers]


@dataclass(frozen=True)
class Offer:
    """One region and one type, or one region and its pools."""

    index: int
    """The index of the entry under `candidates`."""
    region: str
    types: tuple[str, ...]
    fleets: tuple[Fleet, ...]
    candidate: Candidate

    @property
    def gpus(self) -> int:
        return sum(fleet.gpus for fleet in self.fleets)

    @property
    def most_gpus(self) -> int:
        return sum(fleet.most * most_gpus_per_node(fleet.types) for fleet in self.fleets)

    def models(self) -> Iterator[tuple[Path, Model]]:
        """Each model that would run, with the place in the file to blame for it."""
        for index, fleet in enumerate(self.fleets):
            for key, model in fleet.components.items():
                yield ("components", key, "model"), model
            if not fleet.components:
                own = ("variants", index) if fleet.variant.model else ()
                yield (*own, "model"), fleet.model


class Endpoint(Resource):
    """`api` takes further fields of CreateEndpointConfig."""

    kind: Literal["sagemaker.endpoint"]
    model: Model | None = None
    instances: int = Field(default=1, ge=1)
    variants: list[Variant] = []
    """By default there is one, named AllTraffic."""
    components: dict[str, Component] = {}
    """Inference components by key. Their models are laid over `model`."""
    min_instances: int = Field(default=0, ge=0)
    max_instances: int | None = Field(default=None, ge=1)
    """With it, SageMaker adds and releases instances as the components' copies need them."""
    candidates: Many[EndpointCandidate]
    download_timeout: Duration | None = None
    startup_timeout: Duration | None = None
    volume_gb: int | None = Field(default=None, ge=1)
    """Left out for instance types that have local disks."""
    inference_ami: str | None = None
    """SageMaker's InferenceAmiVersion, which decides the GPU driver. Left out for CPU types."""
    rollout: Rollout | None = None
    tags: dict[str, Text] = {}
    placement: Placement = Placement()
    keep: Return = Return()

    outputs = ("name", "arn", "region", "instance_type", "variant", "gpu", "count", "url")
    default_timeout = 2 * 3600
    usual_time = 20 * 60
    redeploys = True
    uses_kinds = ("aws.role",)

    def complete(
        self, key: str, resources: Mapping[str, Resource]
    ) -> tuple[Resource, dict[str, Resource]]:
        # The role is made from this module's types.
        from moorage.stackfile.kinds.aws.role_for_endpoint import with_role

        return with_role(self, key, resources)

    def strategy(self) -> Placement:
        return self.placement

    def keep_policy(self) -> KeepPolicy | None:
        return self.keep.policy()

    def cloud_name(self, stack: str, key: str) -> str:
        return self.name or default_name(stack, key, limit=NAME_LIMIT)

    def component_names(self, endpoint: str) -> dict[str, str]:
        return {
            key: each.name or default_name(endpoint, key, limit=NAME_LIMIT)
            for key, each in self.components.items()
        }

    def all_variants(self) -> list[Variant]:
        return self.variants or [Variant(name=DEFAULT_VARIANT)]

    def offers(self) -> list[Offer]:
        """The candidates expanded, in order of preference."""
        offers: list[Offer] = []
        for index, entry in enumerate(self.candidates):
            for types in self._type_choices(entry):
                candidate = Candidate(region=entry.region, instance_types=types)
                if any(offer.candidate == candidate for offer in offers):
                    # It differs only in `model` or `api`.
                    candidate = candidate.model_copy(update={"entry": index + 1})
                fleets = tuple(self._fleet(each, entry, types) for each in self.all_variants())
                offers.append(Offer(index, entry.region, types, fleets, candidate))
        return offers

    def gpus_by_candidate(self) -> list[int]:
        """A guessed count is listed again at its most, so that its share of a limit has room."""
        offers = self.offers()
        guesses = [offer.most_gpus for offer in offers if offer.most_gpus > offer.gpus]
        return [offer.gpus for offer in offers] + guesses

    def machines(self, candidate: Candidate) -> list[Machines]:
        """A serverless variant has none. One that pins its type has that type's list price."""
        offer = next((each for each in self.offers() if each.candidate == candidate), None)
        entry = self.candidates[offer.index] if offer else EndpointCandidate(region="")
        fleets = [self._fleet(v, entry, candidate.instance_types) for v in self.all_variants()]
        return [
            Machines(
                Candidate(instance_types=fleet.types),
                fleet.most,
                entry.price if fleet.variant.follows_candidate else None,
                fleet.variant.name,
            )
            for fleet in fleets
            if fleet.instances
        ]

    def offered_in(self, region: str) -> list[Candidate]:
        return [offer.candidate for offer in self.offers() if offer.region == region]

    def regions(self) -> list[str]:
        return list(dict.fromkeys(entry.region for entry in self.candidates))

    def problems(self, resources: Mapping[str, Resource]) -> Iterator[Problem]:
        # The checks read this module's types.
        from moorage.stackfile.kinds.aws.sagemaker_component_checks import component_problems
        from moorage.stackfile.kinds.aws.sagemaker_endpoint_checks import endpoint_problems

        return iter(dict.fromkeys([*endpoint_problems(self), *component_problems(self, resources)]))

    def _type_choices(self, entry: EndpointCandidate) -> list[tuple[str, ...]]:
        types = tuple(dict.fromkeys(entry.instance_types))
        if not types or not any(variant.follows_candidate for variant in self.all_variants()):
            return [()]
        return [types] if entry.pooled else [(each,) for each in types]

    def _fleet(self, variant: Variant, entry: EndpointCandidate, types: tuple[str, ...]) -> Fleet:
        shared = self.model or Model()
        model = shared.overlaid(variant.model, entry.model)
        if variant.serverless:
            return Fleet(variant, model, (), 0)
        if variant.instance_type:
            types = (variant.instance_type,)
        elif not variant.follows_candidate:
            types = pooled_types(variant.api["InstancePools"])
        needs_driver = any(Instance.of(each).has_accelerators for each in types)
        ami = (entry.inference_ami or self.inference_ami) if needs_driver else None
        components = {
            key: shared.overlaid(each.model, entry.model, entry.components.get(key))
            for key, each in self.components.items()
        }
        instances = variant.instances or self.instances
        return Fleet(variant, model, types, instances, ami, components, self.max_instances)


def pooled_types(pools: object) -> tuple[str, ...]:
    """The types in SageMaker's InstancePools, which may not have been checked yet."""
    listed = pools if isinstance(pools, list) else []
    return tuple(str(pool.get("InstanceType")) for pool in listed if isinstance(pool, dict))
