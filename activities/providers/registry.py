"""Which adapter serves each kind. An SDK is imported only when a stack needs it."""

import asyncio
import pkgutil
import threading
from collections.abc import Mapping
from typing import Any

from moorage.activities.providers.base import Cloud, ResourceAdapter
from moorage.activities.support.calls import HTTP_TIMEOUT
from moorage.activities.support.loopback import is_simulated
from moorage.activities.support.pending_writes import PendingWrites
from moorage.activities.support.secrets import Secrets
from moorage.model.graph import CloudIdentity

_CLOUDS = {
    "gcp": "providers.gcp.client:Google",
    "aws": "providers.aws.client:Aws",
    "kubernetes": "providers.kubernetes.provider:Kubernetes",
    "autoscaler": "autoscaler.provider:Platforms",
}
_KINDS = {
    "gcp.service_account": ("gcp", "providers.gcp.iam.service_account:ServiceAccountKind"),
    "gcp.address": ("gcp", "providers.gcp.compute.address:AddressKind"),
    "gke.cluster": ("gcp", "providers.gcp.gke.cluster:ClusterKind"),
    "gke.node_pool": ("gcp", "providers.gcp.gke.node_pool:NodePoolKind"),
    "eks.cluster": ("aws", "providers.aws.eks.cluster:EksClusterKind"),
    "eks.node_group": ("aws", "providers.aws.eks.node_group:NodeGroupKind"),
    "sagemaker.endpoint": ("aws", "providers.aws.sagemaker.endpoint:EndpointKind"),
    "sagemaker.scaling": ("aws", "providers.aws.autoscaling.adapter:ScalingKind"),
    "kubernetes.manifest": ("kubernetes", "providers.kubernetes.manifest.adapter:ManifestKind"),
    "autoscaler": ("autoscaler", "autoscaler.adapter:AutoscalerKind"),
}


def kinds_of(cloud: str) -> list[str]:
    return [kind for kind, (its_cloud, _) in _KINDS.items() if its_cloud == cloud]


def cloud_of(kind: str) -> str:
    return _KINDS[kind][0]


class WrongWorld(Exception):
    """Simulated work reached a real worker, or the reverse. Temporal offers it again."""


class Registry:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self.secrets = Secrets(environ)
        self.simulated = is_simulated(environ)
        self.pending_writes = PendingWrites(HTTP_TIMEOUT)
        self._trusted: set[tuple[str, str | None, str | None]] = set()
        self._clouds: dict[str, Cloud] = {}
        self._kinds: dict[str, ResourceAdapter[Any, Any]] = {}
        self._loading = threading.RLock()

    def cloud(self, name: str) -> Cloud:
        with self._loading:
            if name not in self._clouds:
                self._clouds[name] = _load(name, _CLOUDS[name])(self.environ)
            return self._clouds[name]

    def kind(self, name: str) -> ResourceAdapter[Any, Any]:
        with self._loading:
            if name not in self._kinds:
                cloud, adapter = _KINDS[name]
                self._kinds[name] = _load(cloud, adapter)(self.cloud(cloud))
            return self._kinds[name]

    async def load(self, name: str) -> ResourceAdapter[Any, Any]:
        """As `kind`, but an SDK's slow import stays off the event loop."""
        return self._kinds.get(name) or await asyncio.to_thread(self.kind, name)

    async def open(self, name: str, identity: CloudIdentity) -> ResourceAdapter[Any, Any]:
        """The adapter, once this worker is known to reach the same place as the run's first did.

        To a worker with another account's credentials, everything would look absent.
        """
        if identity.simulated != self.simulated:
            worlds = ("a real", "a simulated") if self.simulated else ("a simulated", "a real")
            raise WrongWorld("this run is for {} cloud, but the worker has {} one".format(*worlds))
        kind = await self.load(name)
        if (cloud_of(name), identity.project, identity.account) not in self._trusted:
            await kind.cloud.identify(identity, [])
            self._trusted.add((cloud_of(name), identity.project, identity.account))
        return kind


def _load(cloud: str, name: str) -> Any:
    return pkgutil.resolve_name(f"moorage.activities.{name}")
