"""One worker's connections to whatever an autoscaler can scale."""

from moorage.activities.autoscaler.targets.base import Fleet
from moorage.activities.autoscaler.targets.workloads import Workload
from moorage.activities.providers.kubernetes.provider import Kubernetes
from moorage.model.graph import Scope
from moorage.model.resource import Handle
from moorage.stackfile.kinds.autoscaler import Autoscaler
from moorage.stackfile.resource import Resource


class Platforms(Kubernetes):
    async def identify(self, scope: Scope, specs: list[Resource]) -> Scope:
        if any(isinstance(spec, Autoscaler) and spec.endpoint for spec in specs):
            scope = await self.doors.aws.identify(scope, specs)
        return await super().identify(scope, specs)

    def fleet(self, handle: Handle) -> Fleet:
        if "endpoint" not in handle.where:
            return Workload(self.cluster(handle.where), handle)
        from moorage.activities.autoscaler.targets.variants import Variant

        return Variant(self.doors.aws, handle)
