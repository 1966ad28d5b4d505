"""The activities behind `doctor`, `nodes` and `kubeconfig`. They write nothing."""

import asyncio
from functools import partial

from temporalio import activity

from moorage.activities.planning.checks import Checker
from moorage.activities.prepare import prepare
from moorage.activities.providers.kubernetes.nodes import describe_clusters
from moorage.activities.providers.registry import PROVIDERS, Registry
from moorage.activities.support.context import context
from moorage.activities.support.polling import with_retries
from moorage.model.base import Json
from moorage.model.checks import Finding, StackDiagnosis
from moorage.model.clusters import Clusters, ClustersTask
from moorage.model.errors import CloudError, error_info
from moorage.model.graph import CloudIdentity, RunOptions
from moorage.model.messages import Access, DiagnoseTask, Diagnosis, Request

_LIMIT = 5


@activity.defn
async def check_credentials(task: DiagnoseTask) -> Diagnosis:
    # The worker's own registry remembers credentials that may have expired since.
    registry = Registry(context().registry.environ)
    clouds = [each.name for each in PROVIDERS.values() if each.has_credentials]
    chosen = [name for name in clouds if name in task.clouds or not task.clouds]
    access = await asyncio.gather(*(_access(registry, name) for name in chosen))
    stack = await _check_stack(registry, task.document) if task.document else None
    return Diagnosis(worker=activity.client().identity, access=access, stack=stack)


@activity.defn
async def view_clusters(task: ClustersTask) -> Clusters:
    record = await context().store.read(task.stack)
    return await describe_clusters(context().registry, record, nodes=task.nodes)


async def _access(registry: Registry, name: str) -> Access:
    cloud = await asyncio.to_thread(registry.client, name)
    identify = partial(cloud.identify, CloudIdentity(simulated=registry.simulated), [])
    try:
        return Access(cloud=name, identity=await with_retries(identify, _LIMIT))
    except CloudError as error:
        return Access(cloud=name, error=error.info)


async def _check_stack(registry: Registry, document: Json) -> StackDiagnosis:
    """The checks of a plan that would create all of it."""
    request = Request(stack=str(document.get("name")), document=document, options=RunOptions())
    prepared = await prepare(request)
    if prepared.graph is None:
        error = prepared.error or error_info("invalid", "; ".join(prepared.problems))
        return StackDiagnosis(findings=[Finding(error=error, keys=[], blocks=True)])
    return await Checker(registry, prepared.graph, prepared.graph.nodes).run()
