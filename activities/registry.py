"""Which adapter serves each kind. An SDK is imported only when a stack needs it."""

import pkgutil
import threading
from collections.abc import Mapping
from typing import Any

from moorage.activities.kind import Cloud, Kind

_CLOUDS = {"gcp": "cloud:Google", "aws": "cloud:Aws"}
_KINDS = {
    "gcp.service_account": ("gcp", "service_account:ServiceAccountKind"),
    "gcp.address": ("gcp", "address:AddressKind"),
    "gke.cluster": ("gcp", "cluster:ClusterKind"),
    "gke.node_pool": ("gcp", "node_pool:NodePoolKind"),
    "sagemaker.endpoint": ("aws", "endpoint:EndpointKind"),
    "sagemaker.scaling": ("aws", "scaling:ScalingKind"),
}


def kinds_of(cloud: str) -> list[str]:
    return [kind for kind, (its_cloud, _) in _KINDS.items() if its_cloud == cloud]


def cloud_of(kind: str) -> str:
    return _KINDS[kind][0]


class Registry:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self._clouds: dict[str, Cloud] = {}
        self._kinds: dict[str, Kind[Any, Any]] = {}
        self._loading = threading.RLock()

    def cloud(self, name: str) -> Cloud:
        with self._loading:
            if name not in self._clouds:
                self._clouds[name] = _load(name, _CLOUDS[name])(self.environ)
            return self._clouds[name]

    def kind(self, name: str) -> Kind[Any, Any]:
        with self._loading:
            if name not in self._kinds:
                cloud, adapter = _KINDS[name]
                self._kinds[name] = _load(cloud, adapter)(self.cloud(cloud))
            return self._kinds[name]


def _load(cloud: str, name: str) -> Any:
    return pkgutil.resolve_name(f"moorage.activities.{cloud}.{name}")
