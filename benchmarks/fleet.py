"""Many stacks on one worker or two, and one very large stack."""

import asyncio
import time
from dataclasses import dataclass

import psutil
from temporalio.client import Client

from benchmarks.histories import greatest_usage
from benchmarks.rig import TIME_LIMIT, Broken, rigged
from benchmarks.table import Row
from benchmarks.workers import bring_up, start_server, start_worker
from benchmarks.workloads import five_resources
from moorage.model.base import Json

_MB = 1_000_000
_SECONDS_A_STACK = 3
"""Added to the time limit."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu: float
    memory: int
    calls: int


def many_stacks(
    count: int = 200, workers: int = 1, most_mb: int = 500, at_once: int = 200
) -> list[Row]:
    sizes = (count // 10, count)
    small, large = (asyncio.run(_cost_of(stacks, workers, at_once)) for stacks in sizes)
    growth = large.cpu / small.cpu
    who, each = ("one worker", "") if workers == 1 else (f"{workers} workers", " a worker")
    row = Row(
        f"{count:,} stacks, {5 * count:,} resources, {who}",
        f"all ready in {large.seconds:.0f} s, {large.calls:,} calls; "
        f"{large.memory / _MB:.0f} MB{each}; "
        f"{large.cpu:.0f} s of CPU, {growth:.1f} times that for {count // 10} stacks",
        f"all ready; under {most_mb:,} MB{each}; at most 12 times the CPU",
        large.memory < most_mb * _MB and growth <= 12,
    )
    return [row]


def large_fleet(count: int = 1000) -> list[Row]:
    return many_stacks(count, workers=2, most_mb=1000, at_once=100)


def large_stack(size: int = 500) -> list[Row]:
    return [asyncio.run(_large_stack(size))]


async def _cost_of(count: int, worker_count: int, at_once: int) -> Cost:
    """The CPU time is that of all the workers, and the memory that of the largest."""
    with rigged() as rig:
        client = await start_server(rig)
        workers = [start_worker(rig) for _ in range(worker_count)]
        # Loading the SDKs would flatter the ratio. A stack's tasks are spread over the workers.
        await bring_up(client, [_stack(f"warm-up{n}") for n in range(worker_count)])
        began, cpu, calls = time.monotonic(), _cpu(workers), len(rig.sim.ledger.calls)
        stacks = [_stack(f"team{n}") for n in range(count)]
        work = asyncio.create_task(_in_waves(client, stacks, at_once))
        memory = 0
        while not work.done():
            await asyncio.wait([work], timeout=0.2)
            memory = max(memory, *(worker.memory_info().rss for worker in workers))
        await work
        if (made := len(rig.sim.ledger.created("sagemaker.endpoint"))) != count + worker_count:
            raise Broken(f"{count + worker_count} stacks made {made} endpoints")
        calls = len(rig.sim.ledger.calls) - calls
        return Cost(time.monotonic() - began, _cpu(workers) - cpu, memory, calls)


async def _in_waves(client: Client, stacks: list[Json], size: int) -> None:
    """The workers go on watching the pools of the earlier waves."""
    for first in range(0, len(stacks), size):
        await bring_up(client, stacks[first : first + size], TIME_LIMIT + size * _SECONDS_A_STACK)


async def _large_stack(size: int) -> Row:
    stack = _stack("large", units=size // 5)
    with rigged() as rig:
        client = await start_server(rig)
        start_worker(rig)
        began = time.monotonic()
        await bring_up(client, [stack])
        seconds = time.monotonic() - began
        await bring_up(client, [stack])  # Only now does a survey have everything to report.
        most = await greatest_usage(client)
    return Row(
        f"One stack of {size} resources",
        f"ready in {seconds:.0f} s; at most {most.events:,} events and {most.size / _MB:.1f} MB "
        f"in a history, {most.largest_event / _MB:.2f} MB in an event",
        "ready; under 51,200 events, 50 MiB and 2 MiB",
        most.is_within_limits,
    )


def _stack(name: str, units: int = 1) -> Json:
    resources = {key: spec for n in range(units) for key, spec in five_resources(n).items()}
    return {"name": name, "resources": resources}


def _cpu(processes: list[psutil.Process]) -> float:
    return sum(times.user + times.system for times in map(psutil.Process.cpu_times, processes))
