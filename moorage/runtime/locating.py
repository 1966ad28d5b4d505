"""Choosing between a Temporal cluster and the embedded server. It imports little, to start soon."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any

from moorage.runtime import logs, telemetry
from moorage.runtime.binary import Progress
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
    settings = cluster_settings(environ)
    with contextlib.ExitStack() as held:
        server = None
        if settings is None:
            server = held.enter_context(EmbeddedServer(state_folder(environ), environ, progress))
            if log:
                logs.keep_in(server.folder)

        # These take about as long as the server does to start.
        from moorage.runtime.connection import connect_cluster, connect_embedded
        from moorage.runtime.session import Session

        tracing = {"interceptors": held.enter_context(telemetry.recording(environ, command))}
        if server:
            client = await connect_embedded(server, **tracing)
        else:
            client = await connect_cluster({**(settings or {}), **tracing})
        async with Session(client, environ, server) as session:
            yield session
