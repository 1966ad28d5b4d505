"""Many stacks on one worker, and one very large stack."""

import asyncio
import time
from dataclasses import dataclass

import psutil
from temporalio.client import Client

from benchmarks.rig import Broken, rigged
from benchmarks.table import Row
from benchmarks.workers import bring_up, start_server, start_worker
from benchmarks.workloads import five_resources
from moorage.model.base import Json

_MB = 1_000_000
_MOST_EVENTS, _MOST_HISTORY, _MOST_PAYLOAD = 51_200, 50 * 2**20, 2 * 2**20
"""Temporal's default limits."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu: float
    memory: int
    calls: int


def many_stacks(count: int = 200) -> list[Row]:
    small, large = (asyncio.run(_cost_of(stacks)) for stacks in (count // 10, count))
    growth = large.cpu / small.cpu
    row = Row(
        f"{count} stacks, {5 * count:,} resources, one worker",
        f"all ready in {large.seconds:.0f} s, {large.calls:,} calls; {large.memory / _MB:.0f} MB; "
        f"{large.cpu:.0f} s of CPU, {growth:.1f} times that for {count // 10} stacks",
        "all ready; under 500 MB; at most 12 times the CPU",
        large.memory < 500 * _MB and growth <= 12,
    )
    return [row]


def large_stack(size: int = 500) -> list[Row]:
    return [asyncio.run(_large_stack(size))]


async def _cost_of(count: int) -> Cost:
    with rigged() as rig:
        client, worker = await start_server(rig), start_worker(rig)
        await bring_up(client, [_stack("warm-up")])  # Loading the SDKs would flatter the ratio.
        began, cpu, calls = time.monotonic(), _cpu(worker), len(rig.sim.ledger.calls)
        work = asyncio.create_task(bring_up(client, [_stack(f"team{n}") for n in range(count)]))
        memory = 0
        while not work.done():
            await asyncio.wait([work], timeout=0.2)
            memory = max(memory, worker.memory_info().rss)
        await work
        if (made := len(rig.sim.ledger.created("sagemaker.endpoint"))) != count + 1:
            raise Broken(f"{count + 1} stacks made {made} endpoints")
        calls = len(rig.sim.ledger.calls) - calls
        return Cost(time.monotonic() - began, _cpu(worker) - cpu, memory, calls)


async def _large_stack(size: int) -> Row:
    stack = _stack("large", units=size // 5)
    with rigged() as rig:
        client = await start_server(rig)
        start_worker(rig)
        began = time.monotonic()
        await bring_up(client, [stack])
        seconds = time.monotonic() - began
        await bring_up(client, [stack])  # Only now does a survey have everything to report.
        events, history, payload = await _largest(client)
    return Row(
        f"One stack of {size} resources",
        f"ready in {seconds:.0f} s; at most {events:,} events and {history / _MB:.1f} MB "
        f"in a history, {payload / _MB:.2f} MB in an event",
        "ready; under 51,200 events, 50 MiB and 2 MiB",
        events < _MOST_EVENTS and history < _MOST_HISTORY and payload < _MOST_PAYLOAD,
    )


async def _largest(client: Client) -> tuple[int, int, int]:
    """Of all histories: the most events, the most bytes, and the most bytes in one event."""
    histories = client.list_workflows().map_histories()
    sizes = [[event.ByteSize() for event in history.events] async for history in histories]
    return max(map(len, sizes)), max(map(sum, sizes)), max(map(max, sizes))


def _stack(name: str, units: int = 1) -> Json:
    resources = {key: spec for n in range(units) for key, spec in five_resources(n).items()}
    return {"name": name, "resources": resources}


def _cpu(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system
