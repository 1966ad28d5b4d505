"""Finding a cluster's API server, and the short-lived token that it takes."""

import asyncio
import base64
import ssl
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moorage.activities.providers.capabilities import ClusterEndpoint
from moorage.activities.providers.kubernetes.address import describe, host_of
from moorage.activities.providers.kubernetes.errors import NoApiServer, NoSuchCluster
from moorage.activities.providers.registry import is_simulated
from moorage.activities.support.calls import THREADS, Call, send
from moorage.activities.support.loopback import is_loopback
from moorage.model.errors import CloudError
from moorage.model.location import Location


@dataclass(frozen=True)
class ApiServer:
    configuration: Any
    """The Kubernetes client's. It holds the server's URL and how to trust it."""
    authorization: Callable[[], Awaitable[str | None]]
    """Gives the `Authorization` header for one request."""


class Authenticator:
    def __init__(self, environ: Mapping[str, str], clients: Callable[[str], Any]) -> None:
        self._environ, self._clients = environ, clients

    async def find(self, location: Location) -> ApiServer:
        if (hosted := host_of(location)) is None:
            return await self._context(location)
        provider, host = hosted
        try:
            endpoint = await host.endpoint(self._clients(provider), location)
        except CloudError as error:
            if error.info.class_ == "not_found":
                raise NoSuchCluster(describe(location)) from error
            raise
        _require_serving(location, endpoint)
        trust = asyncio.to_thread(self._trust, location, endpoint)
        return ApiServer(await trust, endpoint.authorization)

    async def _context(self, location: Location) -> ApiServer:
        call = Call("kubeconfig", "global", "token", write=False)
        configuration = await send(call, lambda: self._read_kubeconfig(location))

        async def authorization() -> str | None:
            # This may run the context's credential plugin.
            header = await asyncio.to_thread(configuration.get_api_key_with_prefix, "BearerToken")
            return str(header) if header else None

        return ApiServer(configuration, authorization)

    def _trust(self, location: Location, endpoint: ClusterEndpoint) -> Any:
        from kubernetes.client import Configuration

        if not (server := endpoint.server):
            raise CloudError("not_ready", f"{describe(location)} has no API server yet")
        if endpoint.publicly_trusted:
            if self._simulated:  # No server on this machine has such a certificate.
                raise NoApiServer(describe(location))
            return _tuned(Configuration(host=server))
        try:
            certificate = base64.b64decode(endpoint.authority or "").decode()
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=certificate)
        except (ValueError, ssl.SSLError):
            if self._simulated:
                raise NoApiServer(describe(location)) from None
            message = f"{describe(location)} has no API server with a certificate that can be read"
            raise CloudError("invalid", message) from None
        self._stay_local(location, server)
        return _tuned(Configuration(host=server, ca_cert_data=certificate))

    def _read_kubeconfig(self, location: Location) -> Any:
        from kubernetes.client import Configuration
        from kubernetes.config import ConfigException, kube_config
        from yaml import YAMLError

        files = self._environ.get("KUBECONFIG") or str(Path("~", ".kube", "config"))
        name, configuration = location.context, Configuration()
        try:
            merged = kube_config.KubeConfigMerger(files).config
            if merged is None:
                raise ConfigException("there is no such file")
            cluster = merged["contexts"].get_with_name(name)["context"]["cluster"]
            server = merged["clusters"].get_with_name(cluster)["cluster"]["server"]
            self._stay_local(location, server)  # Before any credential plugin runs.
            kube_config.load_kube_config(files, name, configuration, persist_config=False)
        except (ConfigException, YAMLError, OSError, TypeError, AttributeError) as error:
            # A YAML error quotes the file, which holds credentials.
            cause = error if isinstance(error, ConfigException | OSError) else "it is malformed"
            raise CloudError(
                "invalid",
                f"{describe(location)} cannot be read from {files}: {cause}",
                "point KUBECONFIG, where the worker runs, at a file that has it",
            ) from None
        return _tuned(configuration)

    @property
    def _simulated(self) -> bool:
        return is_simulated(self._environ)

    def _stay_local(self, location: Location, server: str) -> None:
        if self._simulated and not is_loopback(server):
            message = f"this run is simulated, so {describe(location)} at {server} is not called"
            raise CloudError("invalid", message, "use an API server on this machine")


def api_client(configuration: Any) -> Any:
    """Old clusters' CAs lack extensions that Python demands from 3.13 on, and kubectl does not.

    The chain and the host name are still verified, against the cluster's own CA alone.
    """
    from kubernetes.client import ApiClient
    from urllib3.util import create_urllib3_context

    client: Any = ApiClient(configuration)
    if configuration.ca_cert_data:
        context = create_urllib3_context()
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        client.rest_client.pool_manager.connection_pool_kw["ssl_context"] = context
    return client


def _require_serving(location: Location, endpoint: ClusterEndpoint) -> None:
    if endpoint.state == "deleting":
        raise NoSuchCluster(describe(location))
    if endpoint.state == "creating":
        raise CloudError("not_ready", f"{describe(location)} is still being made")


def _tuned(configuration: Any) -> Any:
    configuration.retries = False  # The engine retries. This also stops redirects being followed.
    configuration.connection_pool_maxsize = THREADS
    if is_loopback(configuration.host):
        configuration.proxy = None
    return configuration
