"""`Clusters`: a look at a stack's Kubernetes clusters. It takes no lease and writes nothing."""

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from moorage.model.clusters import Clusters, ClustersTask
from moorage.model.messages import VIEW_CLUSTERS
from moorage.workflows._temporal import call, find_route


@workflow.defn(name="Clusters")
class ClustersWorkflow:
    @workflow.run
    async def run(self, task: ClustersTask | None = None) -> Clusters:
        if task is None:
            raise ApplicationError('give a stack, as {"stack": "NAME"}', non_retryable=True)
        return await call(await find_route(""), VIEW_CLUSTERS, task, "Look at the clusters")
