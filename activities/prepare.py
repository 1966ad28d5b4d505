"""Checking a run's input, and turning it into a blueprint."""

import asyncio
from collections import defaultdict
from functools import partial

from moorage.activities.providers.registry import Registry, cloud_of
from moorage.activities.support.polling import with_retries
from moorage.model.base import digest
from moorage.model.errors import CloudError
from moorage.model.graph import (
    StackGraph,
    ResourceNode,
    SearchScope,
    CloudIdentity,
    PlacementPolicy,
    Watch,
    Yields,
)
from moorage.model.messages import Prepared, Request
from moorage.model.notices import Webhook
from moorage.stackfile.graph import needs, order
from moorage.stackfile.kinds import MODELS
from moorage.stackfile.problems import InvalidStack
from moorage.stackfile.resource import Resource, Sharing
from moorage.stackfile.stack import Stack
from moorage.stackfile.validation import parse

_IDENTIFY_LIMIT = 8


async def prepare(registry: Registry, request: Request) -> Prepared:
    if isinstance(request.document, str):
        identity = CloudIdentity(simulated=registry.simulated)
        return Prepared(graph=StackGraph(stack=request.stack, identity=identity))
    try:
        stack, warnings = await asyncio.to_thread(
            parse, request.document, check=lambda spec: registry.kind(spec.kind).check(spec)
        )
    except InvalidStack as invalid:
        return Prepared(problems=[str(problem) for problem in invalid.problems])
    if unknown := [key for key in request.options.replace if key not in stack.resources]:
        return Prepared(problems=[f"replace: the stack has no `{key}`" for key in unknown])
    if not request.options.down and (lacking := _lacking_secrets(registry, stack)):
        return Prepared(problems=lacking)
    webhook = Webhook(**dict(stack.notify)) if stack.notify else None
    try:
        identity = await _identify(registry, stack)
    except CloudError as error:
        return Prepared(error=error.info, webhook=webhook)
    graph = StackGraph(
        stack=stack.name,
        identity=identity,
        search_scope=_reach(registry, stack, identity),
        nodes={key: _node(key, stack.resources[key], stack.priority) for key in order(stack)},
        gpu_limit=stack.limits.gpus,
        ttl=stack.ttl,
        watch=Watch(**dict(stack.watch)) if stack.watch else None,
        warnings=[str(warning) for warning in warnings],
    )
    return Prepared(graph=graph, webhook=webhook)


def _lacking_secrets(registry: Registry, stack: Stack) -> list[str]:
    document = stack.model_dump(include={"resources", "notify"})
    return [str(problem) for problem in registry.secrets.problems(document, ())]


async def _identify(registry: Registry, stack: Stack) -> CloudIdentity:
    identity = CloudIdentity(
        project=stack.project, account=stack.account, simulated=registry.simulated
    )
    by_cloud: dict[str, list[Resource]] = defaultdict(list)
    for spec in stack.resources.values():
        by_cloud[cloud_of(spec.kind)].append(spec)
    for cloud, specs in by_cloud.items():
        identify = partial(registry.cloud(cloud).identify, identity, specs)
        identity = await with_retries(identify, _IDENTIFY_LIMIT)
    return identity


def _reach(registry: Registry, stack: Stack, identity: CloudIdentity) -> SearchScope:
    each = [
        registry.kind(spec.kind).search_scope(spec, identity) for spec in stack.resources.values()
    ]
    return SearchScope(
        projects=sorted({project for scope in each for project in scope.projects}),
        regions=sorted({region for scope in each for region in scope.regions}),
        clusters=list({digest(c): c for scope in each for c in scope.clusters}.values()),
    )


def _node(key: str, spec: Resource, priority: int) -> ResourceNode:
    sharing = spec if isinstance(spec, Sharing) else Sharing()
    return ResourceNode(
        key=key,
        kind=spec.kind,
        spec=spec.model_dump(mode="json", exclude_unset=True, by_alias=True),
        needs=needs(spec),
        parent=spec.parent_key(),
        parent_ready=getattr(MODELS[spec.kind], "parent_ready", ""),
        timeout=spec.timeout or spec.default_timeout,
        strategy=PlacementPolicy(**dict(spec.strategy())),
        adopt=spec.adopt,
        protect=spec.protect,
        gpus=spec.gpus_by_candidate(),
        regions=spec.regions(),
        priority=priority,
        yields=sharing.yields and Yields(**dict(sharing.yields)),
        preempt=sharing.preempt,
        redeploys=spec.redeploys,
    )
