"""One worker's connections to Kubernetes clusters."""

from collections.abc import Mapping

from moorage.activities.providers.base import Cloud
from moorage.activities.providers.kubernetes.address import address_in, provider_of
from moorage.activities.providers.kubernetes.auth import Doors
from moorage.activities.providers.kubernetes.client import Cluster
from moorage.model.base import digest
from moorage.model.errors import CloudError
from moorage.model.graph import CloudIdentity
from moorage.stackfile.fields import Spec
from moorage.stackfile.resource import Resource


class Kubernetes(Cloud):
    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(environ)
        self.doors = Doors(environ)
        self._clusters: dict[str, Cluster] = {}

    async def identify(self, identity: CloudIdentity, specs: list[Resource]) -> CloudIdentity:
        """A cluster that the stack does not own still needs its cloud's credentials."""
        clusters = (getattr(spec, "cluster", None) for spec in specs)
        theirs = [each.model_dump(exclude_none=True) for each in clusters if isinstance(each, Spec)]
        if on_gke := [each for each in theirs if provider_of(each) == "gke"]:
            identity = await self.doors.google.identify(identity, [])
            if not (identity.project or all("project" in each for each in on_gke)):
                raise CloudError(
                    "invalid", "no Google Cloud project is set", "give the cluster's `project`"
                )
        if identity.account or any(provider_of(each) == "eks" for each in theirs):
            identity = await self.doors.aws.identify(identity, specs)
        return identity

    def cluster(self, where: Mapping[str, str]) -> Cluster:
        """`where` is a cluster's address, or the `Handle.where` of something in it."""
        address = address_in(where)
        return self._clusters.setdefault(digest(address), Cluster(self.doors, address))
