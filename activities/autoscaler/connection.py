"""Connects an autoscaler to its target, through the other providers' clients."""

from moorage.activities.autoscaler.targets.base import Fleet
from moorage.activities.autoscaler.targets.workloads import Workload
from moorage.activities.providers.base import CloudClient
from moorage.activities.providers.kubernetes.connection import Kubernetes
from moorage.model.graph import CloudIdentity
from moorage.model.resource import ResourceRef
from moorage.stackfile.kinds.autoscaler import Autoscaler
from moorage.stackfile.resource import Resource


class Platforms(CloudClient):
    @property
    def kubernetes(self) -> Kubernetes:
        client: Kubernetes = self.peer("kubernetes")
        return client

    async def identify(self, identity: CloudIdentity, specs: list[Resource]) -> CloudIdentity:
        if any(isinstance(spec, Autoscaler) and spec.endpoint for spec in specs):
            identity = await self.peer("aws").identify(identity, specs)
        return await self.kubernetes.identify(identity, specs)

    def fleet(self, ref: ResourceRef) -> Fleet:
        if not ref.location.endpoint:
            return Workload(self.kubernetes.cluster(ref.location), ref)
        from moorage.activities.autoscaler.targets.variants import Variant

        return Variant(self.peer("aws"), ref)
