"""Sends every cloud call, with rate limiting, telemetry and tracking of writes."""

import asyncio
import contextvars
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TypeVar

from moorage.activities.support.pending_writes import tracking
from moorage.activities.support.probes import PROBE
from moorage.activities.support.rate_limit import Limiter
from moorage.model.errors import CloudError

T = TypeVar("T")

HTTP_TIMEOUT = 20.0
"""Seconds, for connecting and for reading. It bounds how late a create can land."""

THREADS = 32
"""The most calls that are in flight at once."""

_TRIES_WHILE_PACED = 4
_POOL = ThreadPoolExecutor(THREADS, thread_name_prefix="cloud")


@dataclass(frozen=True)
class Call:
    service: str
    region: str
    name: str
    write: bool


async def send(call: Call, request: Callable[[], T], limiter: Limiter | None = None) -> T:
    """Run a blocking SDK request, which raises `CloudError`, off the event loop.

    The limiter finds a rate limit by hitting it now and then. The throttled call is queued again
    here, so that its caller need not repeat the calls before it.
    """
    if limiter is None:
        return await _run(call, request)
    lane = limiter.lane(call.service, call.region, write=call.write)
    asked, tries = time.monotonic(), 0
    while True:
        try:
            async with lane.turn():
                queued, tries = time.monotonic() - asked, tries + 1
                return await _run(call, request)
        except CloudError as error:
            paced = error.info.class_ == "throttled" and lane.pace.limited
            if not paced or tries == _TRIES_WHILE_PACED:
                error.queued = queued
                raise


async def _run(call: Call, request: Callable[[], T]) -> T:
    if not call.write:
        return await _exchange(call, request)
    # A cancel waits for a write that was sent, so that none is in flight once it is confirmed.
    write = asyncio.create_task(_exchange(call, request))
    try:
        return await asyncio.shield(write)
    except asyncio.CancelledError:
        await asyncio.gather(write, return_exceptions=True)
        raise


async def _exchange(call: Call, request: Callable[[], T]) -> T:
    context = contextvars.copy_context()
    with PROBE.get().call(call), tracking(call.name) if call.write else nullcontext():
        return await asyncio.get_running_loop().run_in_executor(_POOL, context.run, request)
