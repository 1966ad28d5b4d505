"""One worker's connections to whatever an autoscaler can scale."""

from moorage.activities.autoscaler.fleets import Fleet
from moorage.activities.autoscaler.workloads import Workload
from moorage.activities.kubernetes.cloud import Kubernetes
from moorage.contracts.blueprint import Scope
from moorage.contracts.things import Handle
from moorage.spec.kinds.autoscaler import Autoscaler
from moorage.spec.resource import Resource


class Platforms(Kubernetes):
    async def identify(self, scope: Scope, specs: list[Resource]) -> Scope:
        if any(isinstance(spec, Autoscaler) and spec.endpoint for spec in specs):
            scope = await self.doors.aws.identify(scope, specs)
        return await super().identify(scope, specs)

    def fleet(self, handle: Handle) -> Fleet:
        if "endpoint" not in handle.where:
            return Workload(self.cluster(handle.where), handle)
        from moorage.activities.autoscaler.variants import Variant

        return Variant(self.doors.aws, handle)
