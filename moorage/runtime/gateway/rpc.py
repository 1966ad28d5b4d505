"""A gRPC port that passes on only the calls that carry its token."""

import contextlib
import hmac
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import timedelta
from typing import Any

import grpc  # type: ignore[import-untyped]
from temporalio.service import RPCError, ServiceClient

from moorage.runtime.errors import Unavailable
from moorage.runtime.gateway import methods
from moorage.runtime.gateway.profile import TOKEN_HEADER

Backend = Callable[[str, bytes, Any], Awaitable[bytes]]
"""Answers a call, given its path, its body and its context."""

_SIZES = [("grpc.max_receive_message_length", 2**27), ("grpc.max_send_message_length", -1)]
_OPTIONS = [
    *_SIZES,
    ("grpc.so_reuseport", 0),
    # The SDKs ping every 30 s, through long polls too.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
]
_CODES = {code.value[0]: code for code in grpc.StatusCode}
_NO_TOKEN = "this is moorage's gateway: export the lines that it printed, which give its token"


@contextlib.asynccontextmanager
async def serving_rpc(backend: Backend, token: str, host: str, port: int) -> AsyncIterator[int]:
    """Serve, and yield the port. Port 0 takes any free one."""
    server = grpc.aio.server(handlers=[_Handler(backend, token)], options=_OPTIONS)
    try:
        port = server.add_insecure_port(f"{host}:{port}")
    except RuntimeError:
        raise Unavailable(f"cannot listen on {host}:{port}") from None
    await server.start()
    try:
        yield port
    finally:
        await server.stop(None)


def through(service: ServiceClient) -> Backend:
    async def answer(path: str, body: bytes, context: Any) -> bytes:
        left = context.time_remaining()
        timeout = timedelta(seconds=min(left, 3600)) if left else None
        try:
            if path == "/grpc.health.v1.Health/Check":
                return b"\x08\x01" if await service.check_health() else b"\x08\x02"
            if path not in methods.METHODS:
                await context.abort(grpc.StatusCode.UNIMPLEMENTED, f"the gateway has no {path}")
            request = methods.new_request(methods.METHODS[path])
            request.ParseFromString(body)
            reply = await methods.call(service, methods.METHODS[path], request, timeout=timeout)
        except RPCError as error:
            details = (("grpc-status-details-bin", error.raw_grpc_status),)
            await context.abort(
                _CODES[error.status], error.message, details if error.raw_grpc_status else ()
            )
        return bytes(reply.SerializeToString())

    return answer


def unchanged_to(address: str) -> Backend:
    """Workers use this one, so it does not spend time on parsing."""
    channel = grpc.aio.insecure_channel(address, [*_SIZES, ("grpc.enable_http_proxy", 0)])

    async def answer(path: str, body: bytes, context: Any) -> bytes:
        metadata = [pair for pair in context.invocation_metadata() if pair[0] != TOKEN_HEADER]
        try:
            reply: bytes = await channel.unary_unary(path)(
                body, timeout=context.time_remaining(), metadata=metadata
            )
        except grpc.aio.AioRpcError as error:
            await context.abort(
                error.code(), error.details() or "", tuple(error.trailing_metadata())
            )
        return reply

    return answer


class _Handler(grpc.GenericRpcHandler):  # type: ignore[misc]
    def __init__(self, backend: Backend, token: str) -> None:
        self._backend, self._token = backend, token.encode()

    def service(self, handler_call_details: Any) -> Any:
        given = str(dict(handler_call_details.invocation_metadata).get(TOKEN_HEADER, ""))

        async def answer(body: bytes, context: Any) -> bytes:
            if not hmac.compare_digest(given.encode(), self._token):
                await context.abort(grpc.StatusCode.UNAUTHENTICATED, _NO_TOKEN)
            return await self._backend(handler_call_details.method, body, context)

        return grpc.unary_unary_rpc_method_handler(answer)
