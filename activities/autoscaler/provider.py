"""One worker's connections to whatever an autoscaler can scale."""

from moorage.activities.autoscaler.targets.base import Fleet
from moorage.activities.autoscaler.targets.workloads import Workload
from moorage.activities.providers.kubernetes.provider import Kubernetes
from moorage.model.graph import CloudIdentity
from moorage.model.resource import ResourceRef
from moorage.stackfile.kinds.autoscaler import Autoscaler
from moorage.stackfile.resource import Resource


class Platforms(Kubernetes):
    async def identify(self, identity: CloudIdentity, specs: list[Resource]) -> CloudIdentity:
        if any(isinstance(spec, Autoscaler) and spec.endpoint for spec in specs):
            identity = await self.doors.aws.identify(identity, specs)
        return await super().identify(identity, specs)

    def fleet(self, ref: ResourceRef) -> Fleet:
        if "endpoint" not in ref.where:
            return Workload(self.cluster(ref.where), ref)
        from moorage.activities.autoscaler.targets.variants import Variant

        return Variant(self.doors.aws, ref)
