"""The only way into Docker Compose's Temporal, which listens on a loopback of its own."""

import asyncio
import secrets
import socket
from collections.abc import Callable
from pathlib import Path

from temporalio.service import ConnectConfig, GrpcCompression, ServiceClient

from moorage.runtime.errors import Unavailable
from moorage.runtime.gateway.profile import read_profile, write_profile
from moorage.runtime.gateway.rpc import serving_rpc, unchanged_to
from moorage.runtime.gateway.web import serving_web

_ADVICE = "Open the link that `docker compose exec gateway moorage gateway --show` prints."


async def run_gateway(
    folder: Path,
    temporal: str,
    pages: str,
    host: str,
    ports: tuple[int, int],
    ready: Callable[[], object],
) -> None:
    """Serve until cancelled. The token is kept in `folder`, where the workers read it."""
    _, token = read_profile(folder) or ("", secrets.token_hex(24))
    try:
        write_profile(folder, f"127.0.0.1:{ports[0]}", token)
        listener = socket.create_server((host, ports[1]))
    except OSError as error:
        raise Unavailable(f"the gateway cannot start: {error}") from None

    async def pages_address() -> str:
        return pages

    config = ConnectConfig(temporal, lazy=True, grpc_compression=GrpcCompression.NONE)
    service = await ServiceClient.connect(config)
    async with (
        serving_rpc(unchanged_to(temporal), token, host, ports[0]),
        serving_web(listener, service, pages_address, token, _ADVICE),
    ):
        ready()
        await asyncio.Event().wait()
