"""The one gate that every cloud call passes."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from moorage.activities.probes import PROBE

T = TypeVar("T")

HTTP_TIMEOUT = 20.0
"""Seconds, for connecting and for reading. It bounds how late a create can land."""

_THREADS = ThreadPoolExecutor(32, thread_name_prefix="cloud")


@dataclass(frozen=True)
class Call:
    service: str
    region: str
    name: str
    write: bool


async def send(call: Call, request: Callable[[], T]) -> T:
    """Run a blocking SDK request, which raises `CloudError`, off the event loop."""
    context = contextvars.copy_context()
    with PROBE.get().call(call):
        return await asyncio.get_running_loop().run_in_executor(_THREADS, context.run, request)
