"""Finding out before spending: permissions, disabled APIs, quota limits and typos."""

import asyncio
from collections.abc import Awaitable, Collection, Mapping
from contextlib import suppress
from functools import cached_property

from moorage.activities.providers.capabilities import StackChecks
from moorage.activities.providers.registry import Registry, provider_of
from moorage.model.checks import Finding, RefusedRegions, StackDiagnosis
from moorage.model.errors import CloudError, ErrorInfo, error_info
from moorage.model.graph import StackGraph
from moorage.stackfile.kinds import MODELS
from moorage.stackfile.resource import Resource

_LIMIT = 15
"""Seconds for each check. They run at once, and none is retried."""


class Checker:
    """Checks the resources that are about to be created. What it cannot read blocks nothing."""

    def __init__(self, registry: Registry, graph: StackGraph, keys: Collection[str]) -> None:
        self._registry, self._graph, self._keys = registry, graph, keys
        self._clouds: dict[str, StackChecks] = {}
        self._unread: list[str] = []

    @cached_property
    def _specs(self) -> dict[str, Resource]:
        nodes = self._graph.nodes
        return {key: MODELS[node.kind].model_validate(node.spec) for key, node in nodes.items()}

    async def run(self) -> StackDiagnosis:
        self._clouds = await asyncio.to_thread(self._load)
        jobs = [
            self._bounded(f"{name} access", cloud.access(self._keys))
            for name, cloud in self._clouds.items()
        ]
        jobs += [self._bounded(f"quota for `{key}`", self._capacity(key)) for key in self._keys]
        findings = [each for found in await asyncio.gather(*jobs) for each in found]
        return StackDiagnosis(
            findings=findings,
            unread=sorted(self._unread),
            permissions={name: cloud.least_privilege() for name, cloud in self._clouds.items()},
        )

    async def refused_regions(self) -> RefusedRegions:
        """Only for a lack of capacity. A mistake in the file is left for the create to report."""
        self._clouds, found = await asyncio.to_thread(self._load), RefusedRegions()

        async def check(key: str) -> None:
            with suppress(CloudError, TimeoutError):
                async with asyncio.timeout(_LIMIT):
                    await self._registry.open(self._graph.nodes[key].kind, self._graph.identity)
                    for region, errors in _refused(await self._candidates(key)).items():
                        if (error := _summary({region: errors})).is_capacity_error:
                            found.errors.setdefault(region, {})[key] = error

        await asyncio.gather(*map(check, self._keys))
        return found

    def _load(self) -> dict[str, StackChecks]:
        kinds = (kind for key in self._keys for kind in self._graph.nodes[key].kinds)
        providers = {each.name: each for each in map(provider_of, kinds) if each.checks}
        return {
            name: self._registry.checks(provider, self._graph.identity, self._specs)
            for name, provider in providers.items()
        }

    async def _bounded(self, what: str, check: Awaitable[list[Finding]]) -> list[Finding]:
        try:
            return await asyncio.wait_for(check, _LIMIT)
        except (CloudError, TimeoutError) as error:
            self._unread.append(f"could not check {what}: {str(error) or 'no answer in time'}")
            return []

    async def _candidates(self, key: str) -> dict[str, list[ErrorInfo | None]]:
        """By region, why each candidate there could not work. None for one that might."""
        node = self._graph.nodes[key]
        cloud = self._clouds.get(provider_of(node.kind).name)
        if cloud is None or node.other_kinds:  # An alternative may deliver where it cannot.
            return {}
        found = await cloud.refusals(self._specs[key])
        return {region: errors for region, errors in found.items() if errors}

    async def _capacity(self, key: str) -> list[Finding]:
        node, regions = self._graph.nodes[key], await self._candidates(key)
        if not (refused := _refused(regions)):
            return []
        error, new_parent = _summary(refused), node.parent in self._keys
        if len(refused) == len(regions):
            # A limit may be raised during a wait, but a new cluster would be paid for meanwhile.
            waits = error.is_capacity_error and node.placement.wait and not new_parent
            if not waits:
                return [Finding(error=error, keys=[key], blocks=True)]
            lead = f"`{key}` will wait in vain unless a quota is raised"
        elif new_parent:
            places = ", ".join(refused)
            lead = f"`{key}` cannot run in {places}, so a cluster there would be of no use to it"
        else:
            return []
        warning = error_info(error.class_, f"{lead}: {error.message}", error.advice)
        return [Finding(error=warning, keys=[key])]


def _refused(regions: Mapping[str, list[ErrorInfo | None]]) -> dict[str, list[ErrorInfo]]:
    return {r: list(filter(None, errors)) for r, errors in regions.items() if all(errors)}


def _summary(refused: Mapping[str, list[ErrorInfo]]) -> ErrorInfo:
    """A mistake in the file outranks a lack of quota."""
    errors = [error for each in refused.values() for error in each]
    lead = min(errors, key=lambda error: error.is_capacity_error)
    messages = dict.fromkeys(error.message for error in errors)
    advice = dict.fromkeys(error.advice for error in errors if error.advice)
    return error_info(lead.class_, "; ".join(messages), "; ".join(advice) or None)
