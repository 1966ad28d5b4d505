"""SageMaker's calls in one region, and the models and configs that endpoints are made from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from moorage.activities.providers.aws import tags
from moorage.activities.providers.aws.client import Aws
from moorage.activities.providers.aws.errors import accepting
from moorage.activities.providers.aws.sagemaker.endpoint_changes import (
    hosts_components,
    variants_of,
)
from moorage.activities.providers.aws.sagemaker.endpoint_requests import (
    PROVISION_TIMEOUT,
    Deployment,
    family,
)
from moorage.activities.providers.aws.schema import shape
from moorage.activities.providers.aws.tags import Tags
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.resource import LABEL_PREFIX, Ownership
from moorage.stackfile.kinds.aws.instances import Instance

ENDPOINT_TAG = f"{LABEL_PREFIX}endpoint"
"""On a model or config: the endpoint that it was made for."""
_NAMES_THE_TIMEOUT = re.compile(r"provision(ing)? ?timeout", re.IGNORECASE)


@dataclass(frozen=True)
class Part:
    """A model or a config."""

    noun: str
    name: str
    arn: str
    created: datetime


@dataclass(frozen=True)
class SageMaker:
    aws: Aws
    region: str

    async def call(self, operation: str, **request: Any) -> Json:
        return await self.aws.call("sagemaker", self.region, operation, **request)

    async def listing(self, noun: str, **filters: Any) -> list[Json]:
        return await self.aws.collect(
            "sagemaker", self.region, f"List{noun}s", f"{noun}s", MaxResults=100, **filters
        )

    async def describe(self, noun: str, name: str) -> Json | None:
        with accepting("not_found"):
            return await self.call(f"Describe{noun}", **{f"{noun}Name": name})
        return None

    async def delete(self, noun: str, name: str) -> None:
        with accepting("not_found"):
            await self.call(f"Delete{noun}", **{f"{noun}Name": name})

    async def tags_of(self, arn: str) -> Tags | None:
        """The resource's tags, or None if it no longer exists."""
        with accepting("not_found"):
            return tags.from_list(await self.listing("Tag", ResourceArn=arn))
        return None

    async def retag(self, arn: str, add: Tags, remove: list[str]) -> None:
        if remove:
            await self.call("DeleteTags", ResourceArn=arn, TagKeys=remove)
        if add:
            await self.call("AddTags", ResourceArn=arn, Tags=tags.as_list(add))

    async def content(self, noun: str, name: str) -> Json | None:
        """A model or config as its create call took it."""
        found = await self.describe(noun, name)
        fields = shape("sagemaker", f"Create{noun}Input").members.keys() - {f"{noun}Name"}
        return found and {field: value for field, value in found.items() if field in fields}

    async def deployment(self, name: str, config: Json, known: dict[str, Json]) -> Deployment:
        """The config with its models. Those that are `known` by name are not read."""
        models = {
            model: known.get(model) or await self.content("Model", model) or {}
            for model in _models_of(config)
        }
        return Deployment(name, config, models)

    async def prepare(self, endpoint: str, deployment: Deployment, labelled: Tags) -> None:
        """Create the models and the config.

        Names hash the content, so an existing one is reused.
        """
        await self.create_models(endpoint, deployment.models, labelled)
        listed = tags.as_list(labelled | {ENDPOINT_TAG: endpoint})
        with accepting("already_exists"):
            await self._create_config(
                deployment.config | {"EndpointConfigName": deployment.name, "Tags": listed}
            )

    async def create_models(self, endpoint: str, models: dict[str, Json], labelled: Tags) -> None:
        listed = tags.as_list(labelled | {ENDPOINT_TAG: endpoint})
        for name, model in models.items():
            with accepting("already_exists"):
                await self.call("CreateModel", ModelName=name, Tags=listed, **model)

    async def component_names(self, endpoint: str) -> list[str]:
        """Only an endpoint that can host components needs the permission to list them."""
        try:
            found = await self.listing("InferenceComponent", EndpointNameEquals=endpoint)
        except CloudError as error:
            if error.info.class_ not in ("denied", "not_found") or await self._may_host(endpoint):
                raise
            return []
        return [each["InferenceComponentName"] for each in found]

    async def _may_host(self, endpoint: str) -> bool:
        name = (await self.describe("Endpoint", endpoint) or {}).get("EndpointConfigName")
        return bool(name and hosts_components(await self.content("EndpointConfig", name) or {}))

    async def _create_config(self, request: Json) -> None:
        """SageMaker may take the provision timeout only beside instance pools."""
        try:
            await self.call("CreateEndpointConfig", **request)
        except CloudError as error:
            if error.info.class_ != "invalid" or not _NAMES_THE_TIMEOUT.search(error.info.message):
                raise
            variants = [
                {field: value for field, value in each.items() if field != PROVISION_TIMEOUT}
                for each in request["ProductionVariants"]
            ]
            await self.call("CreateEndpointConfig", **request | {"ProductionVariants": variants})

    async def instances(self, types: Iterable[str]) -> list[Instance]:
        return await self.aws.instance_types.describe(self.region, types)

    async def parts(self, noun: str, containing: str) -> list[Part]:
        found = await self.listing(noun, NameContains=containing)
        parts = [
            Part(noun, each[f"{noun}Name"], each[f"{noun}Arn"], each["CreationTime"])
            for each in found
        ]
        return [part for part in parts if containing in part.name]

    async def parts_for(self, endpoint: str) -> list[Part]:
        """An endpoint's configs, then its models.

        Models are created first and deleted last, so listing models is enough to find orphans.
        """
        prefix = family(endpoint)
        return await self.parts("EndpointConfig", prefix) + await self.parts("Model", prefix)

    async def delete_orphans(self, endpoint: str, ownership: Ownership | None) -> None:
        for part in await self.unused_parts(endpoint, ownership):
            await self.delete(part.noun, part.name)

    async def unused_parts(self, endpoint: str, ownership: Ownership | None) -> list[Part]:
        parts = await self.parts_for(endpoint)
        used = await self._in_use(endpoint) if parts else None
        return [
            part
            for part in parts
            if used is not None and (part.noun, part.name) not in used
            if tags.owned_with(await self.tags_of(part.arn) or {}, ownership)
        ]

    async def _in_use(self, endpoint: str) -> set[tuple[str, str]] | None:
        """The configs and models that the endpoint needs, or None if SageMaker does not say."""
        live = await self.describe("Endpoint", endpoint)
        if live is None:
            return set()
        pending = pending_config(live)
        configs = {name for name in (live.get("EndpointConfigName"), pending) if name}
        if not configs or (not pending and live["EndpointStatus"].startswith("Updat")):
            return None
        used = {("EndpointConfig", name) for name in configs}
        for name in configs:
            config = await self.content("EndpointConfig", name)
            if config is None:
                return None
            used |= {("Model", model) for model in _models_of(config)}
            for each in await self.component_names(endpoint) if hosts_components(config) else []:
                component = await self.describe("InferenceComponent", each) or {}
                if component.get("InferenceComponentStatus") == "Updating":
                    return None  # It names only one of the two models that it needs.
                used.add(("Model", component.get("Specification", {}).get("ModelName", "")))
        return used


def pending_config(endpoint: Json) -> str | None:
    name: str | None = endpoint.get("PendingDeploymentSummary", {}).get("EndpointConfigName")
    return name


def _models_of(config: Json) -> set[str]:
    variants = [*variants_of(config).values(), *config.get("ShadowProductionVariants", [])]
    pools = [pool for variant in variants for pool in variant.get("InstancePools", [])]
    names = [v.get("ModelName") for v in variants] + [p.get("ModelNameOverride") for p in pools]
    return {name for name in names if name}
