"""Choosing between a Temporal cluster and the embedded server. It imports little, to start soon."""

import contextlib
import os
import sys
import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from moorage.runtime import logs, telemetry
from moorage.runtime.access.files import KEY
from moorage.runtime.embedded.binary import Progress
from moorage.runtime.embedded.disk import needing_room
from moorage.runtime.embedded.home import home_of, state_folder, state_path
from moorage.runtime.embedded.server import EmbeddedServer, noted_ports
from moorage.runtime.errors import Unavailable
from moorage.runtime.gateway.profile import read_profile
from moorage.runtime.ports import HOST

if TYPE_CHECKING:
    from temporalio.client import Client

    from moorage.runtime.client.session import Session


def cluster_settings(environ: Mapping[str, str]) -> dict[str, Any] | None:
    """The SDK's standard settings, from variables and its profile file; None if there are none."""
    with _hiding("grpc"):  # The SDK loads it if it can, for stubs that it does not use itself.
        from temporalio.envconfig import ClientConfig

    variables = {name: value for name, value in environ.items() if value}
    try:
        settings = ClientConfig.load_client_connect_config(override_env_vars=variables)
    except (RuntimeError, OSError, ValueError) as error:
        raise Unavailable(f"the Temporal settings cannot be read: {error}") from None
    return {"target_host": "localhost:7233", **settings} if settings else None


def has_state(environ: Mapping[str, str]) -> bool:
    """Whether a session could find anything: a cluster is set, or a server has run here."""
    has_cluster = _may_have_cluster(environ) and cluster_settings(environ)
    return bool(has_cluster) or state_path(environ).exists()


@contextlib.asynccontextmanager
async def open_session(
    environ: Mapping[str, str],
    progress: Progress = contextlib.nullcontext,
    *,
    log: bool = True,
    command: str | None = None,
) -> AsyncIterator["Session"]:
    """`log`: keep this process's log beside the embedded state.

    With `command`, all that the session starts is in one trace of that name.
    """

    def embedded() -> EmbeddedServer:
        folder = held.enter_context(needing_room(state_folder(environ)))
        return EmbeddedServer(folder, environ, progress)

    with contextlib.ExitStack() as held:
        # The SDK decides the settings, but is slow to import, so start the server meanwhile.
        server = None if _may_have_cluster(environ) else held.enter_context(embedded())
        if settings := cluster_settings(environ):
            server = None
        else:
            server = server or held.enter_context(embedded())
            if log:
                logs.keep_in(server.folder)

        from moorage.runtime.client.connection import connect_embedded
        from moorage.runtime.client.session import Session

        tracing = {"interceptors": held.enter_context(telemetry.recording(environ, command))}
        if server:
            client = await connect_embedded(server, **tracing)
            await _restart_daemons(server)
        else:
            client = await _connect_as_set({**(settings or {}), **tracing}, environ)
        async with Session(client, environ, server) as session:
            yield session


async def _connect_as_set(settings: dict[str, Any], environ: Mapping[str, str]) -> "Client":
    from moorage.runtime.client.connection import connect_cluster, with_key

    if own := _own_server(environ, settings["target_host"]):
        folder, address = own
        return await with_key(await connect_cluster(settings | {"target_host": address}), folder)
    return await connect_cluster(settings)


def _own_server(environ: Mapping[str, str], target: str) -> tuple[Path, str] | None:
    """The state folder and address of the embedded server, if `target` is that or its gateway."""
    folders = [home_of(environ) / "real", home_of(environ) / "simulated"]
    if profile := environ.get("TEMPORAL_CONFIG_FILE"):
        folders.append(Path(profile).parent)
    for folder in folders:
        if (ports := noted_ports(folder)) and (folder / KEY).exists():
            address, (gateway, _) = f"{HOST}:{ports.grpc}", read_profile(folder) or ("", "")
            if target.replace("localhost:", f"{HOST}:") in (address, gateway):
                return folder, address
    return None


async def _restart_daemons(server: EmbeddedServer) -> None:
    for stack, environ in server.stopped_daemons:
        from moorage.runtime.embedded.daemon import start_daemon

        # The new daemon keeps the old one's credentials, and runs this command's code.
        paths = {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}
        await start_daemon(stack, environ | paths | {"MOORAGE_HOME": str(server.folder.parent)})


@contextlib.contextmanager
def _hiding(module: str) -> Iterator[None]:
    """Importing it fails meanwhile, unless it is loaded already or another thread may want it."""
    if module in sys.modules or threading.active_count() > 1:
        yield
        return
    sys.modules[module] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[module]


def _may_have_cluster(environ: Mapping[str, str]) -> bool:
    profiles = platformdirs.user_config_path("temporalio", appauthor=False, roaming=True)
    given = {name for name in environ if name.startswith("TEMPORAL_")}
    return bool(given - {"TEMPORAL_VERSION_CHECK_DISABLED"}) or profiles.exists()
