"""Choosing between a Temporal cluster and the embedded server. It imports little, to start soon."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any

import platformdirs

from moorage.runtime import logs, telemetry
from moorage.runtime.binary import Progress
from moorage.runtime.disk import needing_room
from moorage.runtime.errors import Unavailable
from moorage.runtime.home import state_folder
from moorage.runtime.server import EmbeddedServer

if TYPE_CHECKING:
    from moorage.runtime.session import Session


def cluster_settings(environ: Mapping[str, str]) -> dict[str, Any] | None:
    """The SDK's standard settings, from variables and its profile file; None if there are none."""
    from temporalio.envconfig import ClientConfig

    variables = {name: value for name, value in environ.items() if value}
    try:
        settings = ClientConfig.load_client_connect_config(override_env_vars=variables)
    except (RuntimeError, OSError, ValueError) as error:
        raise Unavailable(f"the Temporal settings cannot be read: {error}") from None
    return {"target_host": "localhost:7233", **settings} if settings else None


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
        # The SDK has the last word on settings, but importing it takes as long as a server's start.
        server = None if _may_have_cluster(environ) else held.enter_context(embedded())
        if settings := cluster_settings(environ):
            server = None
        else:
            server = server or held.enter_context(embedded())
            if log:
                logs.keep_in(server.folder)

        from moorage.runtime.connection import connect_cluster, connect_embedded
        from moorage.runtime.session import Session

        tracing = {"interceptors": held.enter_context(telemetry.recording(environ, command))}
        if server:
            client = await connect_embedded(server, **tracing)
        else:
            client = await connect_cluster({**(settings or {}), **tracing})
        async with Session(client, environ, server) as session:
            yield session


def _may_have_cluster(environ: Mapping[str, str]) -> bool:
    profiles = platformdirs.user_config_path("temporalio", appauthor=False, roaming=True)
    given = {name for name in environ if name.startswith("TEMPORAL_")}
    return bool(given - {"TEMPORAL_VERSION_CHECK_DISABLED"}) or profiles.exists()
