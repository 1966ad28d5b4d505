"""The activities behind `doctor`, `nodes` and `kubeconfig`. They write nothing."""

import asyncio
from functools import partial

from temporalio import activity

from moorage.activities.providers.kubernetes.nodes import describe_clusters
from moorage.activities.providers.registry import PROVIDERS, Registry
from moorage.activities.support.context import context
from moorage.activities.support.polling import with_retries
from moorage.model.clusters import Clusters, ClustersTask
from moorage.model.errors import CloudError
from moorage.model.graph import CloudIdentity
from moorage.model.messages import Access, DiagnoseTask, Diagnosis

_LIMIT = 5


@activity.defn
async def check_credentials(task: DiagnoseTask) -> Diagnosis:
    # The worker's own registry remembers credentials that may have expired since.
    registry = Registry(context().registry.environ)
    clouds = [each.name for each in PROVIDERS.values() if each.has_credentials]
    chosen = [name for name in clouds if name in task.clouds or not task.clouds]
    access = await asyncio.gather(*(_access(registry, name) for name in chosen))
    return Diagnosis(worker=activity.client().identity, access=access)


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
