"""Whether running the same command again is enough, after something has gone wrong."""

import threading
from collections.abc import Callable

from benchmarks import workloads
from benchmarks.rig import Process, Rig, rigged
from benchmarks.table import Row
from benchmarks.terraform import Terraform
from benchmarks.workloads import GPU, ZONES

_RUNS = 3
_CREATE = "nodePools.create"

Mishap = Callable[[Rig, Callable[[], Process]], Process]
"""Starts the first run, and makes it go wrong."""


def stockout() -> list[Row]:
    stock = [{"place": ZONES[0], "type": GPU}]
    return _compare("The first zone is out of stock", lambda rig, start: start(), stock=stock)


def killed() -> list[Row]:
    return _compare("`kill -9` in a create", _kill_in_create)


def lost_reply() -> list[Row]:
    faults = [{"call": _CREATE, "lose_reply": True}]
    return _compare("A create's reply is lost", lambda rig, start: start(), faults=faults)


def _kill_in_create(rig: Rig, start: Callable[[], Process]) -> Process:
    """Two seconds after the cloud has answered, so the tool has had time to note it down."""
    rig.sim.after(_CREATE, lambda call: threading.Timer(2, process.kill).start())
    process = start()
    return process


def _compare(work: str, mishap: Mishap, **scenario: object) -> list[Row]:
    workload = workloads.gpu_pool(ZONES[:2])
    scenario["durations"] = {"node_pool": 10}
    with rigged(**scenario) as rig:
        converged, ours = _persist(rig, lambda: rig.up(workload.stack), mishap)
    with rigged(**scenario) as rig:
        _, theirs = _persist(rig, Terraform(rig, workload.terraform).apply, mishap)
    return [Row(work, ours, "converges", converged, theirs)]


def _persist(rig: Rig, start: Callable[[], Process], mishap: Mishap) -> tuple[bool, str]:
    for run in range(1, _RUNS + 1):
        result = (mishap(rig, start) if run == 1 else start()).wait()
        if not rig.sim.ledger.writes(_CREATE):
            result.checked()  # It failed before it met the mishap.
        if result.status == 0:
            break
    live = rig.sim.ledger.live("gke.node_pool")
    pools = [pool.state for pool in live if pool.body["config"].get("accelerators")]
    if result.status == 0 and pools == ["RUNNING"]:
        return True, f"converged in run {run}"
    why = "already exists" if "already exists" in result.err.lower() else f"exit {result.status}"
    return False, f"not converged after {run} runs ({why}); GPU pools: {', '.join(pools) or 'none'}"
