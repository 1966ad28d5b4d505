"""Finding a cluster's API server, and making the short-lived token that opens it."""

import asyncio
import base64
import ssl
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from moorage.activities.providers.kubernetes.address import Address, describe, provider_of
from moorage.activities.providers.kubernetes.errors import NoApiServer, NoSuchCluster
from moorage.activities.support.calls import THREADS, Call, send
from moorage.activities.support.loopback import is_loopback, is_simulated
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.graph import CloudIdentity

if TYPE_CHECKING:
    from moorage.activities.providers.aws.client import Aws
    from moorage.activities.providers.gcp.client import Google


@dataclass(frozen=True)
class ApiServer:
    configuration: Any
    """The Kubernetes client's. It holds the server's URL and how to trust it."""
    authorization: Callable[[], Awaitable[str | None]]
    """Gives the `Authorization` header for one request."""


class Doors:
    """Each cloud's SDK is imported only when one of its clusters is asked for."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    @cached_property
    def google(self) -> "Google":
        from moorage.activities.providers.gcp.client import Google

        return Google(self._environ)

    @cached_property
    def aws(self) -> "Aws":
        from moorage.activities.providers.aws.client import Aws

        return Aws(self._environ)

    async def find(self, address: Address) -> ApiServer:
        find = {"gke": self._gke, "eks": self._eks, "context": self._context}
        try:
            return await find[provider_of(address)](address)
        except CloudError as error:
            if error.info.class_ == "not_found":
                raise NoSuchCluster(describe(address)) from error
            raise

    async def _gke(self, address: Address) -> ApiServer:
        path = "projects/{project}/locations/{location}/clusters/{cluster}".format(**address)
        call = Call("container", "global", "get_cluster", write=False)
        cluster = await self.google.get(call, path)
        _require_serving(address, cluster.get("status"))

        async def authorization() -> str:
            if not self.google.connection.credentials().valid:
                await self.google.identify(CloudIdentity(project=address["project"]), [])
            return f"Bearer {self.google.connection.credentials().token}"

        server = cluster.get("endpoint") and f"https://{cluster['endpoint']}"
        authority = cluster.get("masterAuth", {}).get("clusterCaCertificate")
        return ApiServer(
            await asyncio.to_thread(self._trust, address, server, authority), authorization
        )

    async def _eks(self, address: Address) -> ApiServer:
        region, name = address["region"], address["cluster"]
        reply = await self.aws.call("eks", region, "DescribeCluster", name=name)
        cluster: Json = reply["cluster"]
        _require_serving(address, cluster.get("status"))

        async def authorization() -> str:
            proof = await self.aws.proof_of_identity(region, {"x-k8s-aws-id": name})
            encoded = base64.urlsafe_b64encode(proof.encode()).decode().rstrip("=")
            return f"Bearer k8s-aws-v1.{encoded}"

        server = cluster.get("endpoint")
        authority = cluster.get("certificateAuthority", {}).get("data")
        return ApiServer(
            await asyncio.to_thread(self._trust, address, server, authority), authorization
        )

    async def _context(self, address: Address) -> ApiServer:
        call = Call("kubeconfig", "global", "token", write=False)
        configuration = await send(call, lambda: self._read_kubeconfig(address))

        async def authorization() -> str | None:
            # This may run the context's credential plugin.
            header = await asyncio.to_thread(configuration.get_api_key_with_prefix, "BearerToken")
            return str(header) if header else None

        return ApiServer(configuration, authorization)

    def _trust(self, address: Address, server: str | None, authority: str | None) -> Any:
        from kubernetes.client import Configuration

        if not server:
            raise CloudError("not_ready", f"{describe(address)} has no API server yet")
        try:
            certificate = base64.b64decode(authority or "").decode()
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=certificate)
        except (ValueError, ssl.SSLError):
            if self._simulated:
                raise NoApiServer(describe(address)) from None
            message = f"{describe(address)} has no API server with a certificate that can be read"
            raise CloudError("invalid", message) from None
        self._stay_local(address, server)
        return _tuned(Configuration(host=server, ca_cert_data=certificate))

    def _read_kubeconfig(self, address: Address) -> Any:
        from kubernetes.client import Configuration
        from kubernetes.config import ConfigException, kube_config
        from yaml import YAMLError

        files = self._environ.get("KUBECONFIG") or str(Path("~", ".kube", "config"))
        name, configuration = address["context"], Configuration()
        try:
            merged = kube_config.KubeConfigMerger(files).config
            if merged is None:
                raise ConfigException("there is no such file")
            cluster = merged["contexts"].get_with_name(name)["context"]["cluster"]
            server = merged["clusters"].get_with_name(cluster)["cluster"]["server"]
            self._stay_local(address, server)  # Before any credential plugin runs.
            kube_config.load_kube_config(files, name, configuration, persist_config=False)
        except (ConfigException, YAMLError, OSError, TypeError, AttributeError) as error:
            # A YAML error quotes the file, which holds credentials.
            cause = error if isinstance(error, ConfigException | OSError) else "it is malformed"
            raise CloudError(
                "invalid",
                f"{describe(address)} cannot be read from {files}: {cause}",
                "point KUBECONFIG, where the worker runs, at a file that has it",
            ) from None
        return _tuned(configuration)

    @property
    def _simulated(self) -> bool:
        return is_simulated(self._environ)

    def _stay_local(self, address: Address, server: str) -> None:
        if self._simulated and not is_loopback(server):
            message = f"this run is simulated, so {describe(address)} at {server} is not called"
            raise CloudError("invalid", message, "use an API server on this machine")


def _require_serving(address: Address, status: str | None) -> None:
    if status in ("STOPPING", "DELETING"):
        raise NoSuchCluster(describe(address))
    if status in ("PROVISIONING", "CREATING"):
        raise CloudError("not_ready", f"{describe(address)} is still being made")


def _tuned(configuration: Any) -> Any:
    configuration.retries = False  # The engine retries. This also stops redirects being followed.
    configuration.connection_pool_maxsize = THREADS
    if is_loopback(configuration.host):
        configuration.proxy = None
    return configuration
