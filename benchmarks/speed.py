"""How long things take, against the critical path of the simulated durations."""

import json
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import workloads
from benchmarks.rig import Broken, Process, Rig, rigged
from benchmarks.table import Row
from benchmarks.terraform import Terraform
from benchmarks.workloads import GPU, REGIONS, ZONES, Workload
from moorage.sim import Scenario
from moorage.sim.scenario import Durations

REALISTIC = Durations(cluster=60, node_pool=40, endpoint=50, visibility=0)
"""Long enough that Terraform's fixed pauses between looks do not decide the result.

New things are visible at once, as Terraform fails on an endpoint config that is not.
"""
GKE_IDEAL = REALISTIC.cluster + REALISTIC.busy + REALISTIC.node_pool
ENDPOINT_IDEAL = REALISTIC.endpoint

_REPEATS = 5


@dataclass(frozen=True)
class Timing:
    seconds: float
    before_first_write: float
    calls: int

    def against(self, ideal: float) -> str:
        working = (self.seconds - self.before_first_write) / ideal
        return (
            f"{self.seconds:.1f} s, {self.seconds / ideal:.2f} times ideal "
            f"({working:.2f} from its first write), {self.calls} calls"
        )


def gke() -> list[Row]:
    return [_ahead("Kubeflow-shaped GKE stack", workloads.kubeflow(), GKE_IDEAL, 1.03)]


def endpoint() -> list[Row]:
    return [_ahead("Endpoint and policy", workloads.endpoints(1), ENDPOINT_IDEAL, 1.06)]


def endpoints() -> list[Row]:
    ours, theirs = _time_both(workloads.endpoints(20, REGIONS))
    row = Row(
        f"20 endpoints with policies (ideal {ENDPOINT_IDEAL:g} s)",
        ours.against(ENDPOINT_IDEAL),
        "at most 1.10 times ideal; at most 200 calls",
        ours.seconds <= 1.1 * ENDPOINT_IDEAL and ours.calls <= 200,
        theirs.against(ENDPOINT_IDEAL),
    )
    return [row]


def many_endpoints(count: int = 200) -> list[Row]:
    few, many = _count_calls(count // 10), _count_calls(count)
    row = Row(
        f"{count} endpoints with policies",
        f"{many:,} calls, {many / few:.1f} times the {few} for {count // 10}",
        "at most 10 times the calls",
        many <= 10 * few,
    )
    return [row]


def race() -> list[Row]:
    free, short = _time_race(out=[]), _time_race(out=ZONES[:2])
    row = Row(
        "A 40 s pool, `race: 3`, two of three zones out",
        f"{short:.1f} s, {short / free:.2f} times the {free:.1f} s with no stockout",
        "at most 1.1 times",
        short <= 1.1 * free,
    )
    return [row]


def nothing_to_do() -> list[Row]:
    workload, quick = workloads.kubeflow(), Scenario.quick().durations
    with rigged(durations=quick) as rig:
        apply = _time_repeat(rig, Terraform(rig, workload.terraform).apply)
    with rigged(durations=quick) as rig:
        cold = _time_repeat(rig, lambda: rig.up(workload.stack))
        rig.moorage("serve").await_saying("Serving")
        served = _time_repeat(rig, lambda: rig.up(workload.stack))
    theirs, half = f"{apply:.2f} s", "under half of Terraform's"
    return [
        Row("`up` with nothing to do, embedded", f"{cold:.2f} s", "under 2 s", cold < 2, theirs),
        Row("The same, with `serve` running", f"{served:.2f} s", half, served < apply / 2, theirs),
    ]


def help_page() -> list[Row]:
    with rigged() as rig:
        ours = _time_repeat(rig, lambda: rig.moorage("--help"))
        theirs = _time_repeat(rig, Terraform(rig, workloads.kubeflow().terraform).help)
    return [Row("`--help`", f"{ours:.2f} s", "under 0.3 s", ours < 0.3, f"{theirs:.2f} s")]


def _ahead(work: str, workload: Workload, ideal: float, most: float) -> Row:
    ours, theirs = _time_both(workload)
    return Row(
        f"{work} (ideal {ideal:g} s)",
        ours.against(ideal),
        f"at most {most:.2f} times ideal, and ahead; at most twice its calls",
        ours.seconds <= most * ideal
        and ours.seconds < theirs.seconds
        and ours.calls <= 2 * theirs.calls,
        theirs.against(ideal),
    )


def _time_both(workload: Workload) -> tuple[Timing, Timing]:
    with rigged(durations=REALISTIC) as rig:
        ours = _time(rig, lambda: rig.up(workload.stack))
        made = sorted(each.kind for each in rig.sim.ledger.live())
    with rigged(durations=REALISTIC) as rig:
        theirs = _time(rig, Terraform(rig, workload.terraform).apply)
        if made != (other := sorted(each.kind for each in rig.sim.ledger.live())):
            raise Broken(f"moorage made {made}, but Terraform made {other}")
    return ours, theirs


def _time(rig: Rig, start: Callable[[], Process]) -> Timing:
    began = rig.sim.elapsed
    seconds = start().wait().checked().seconds
    return Timing(seconds, rig.sim.ledger.writes()[0].time - began, len(rig.sim.ledger.calls))


def _count_calls(endpoints: int) -> int:
    with rigged(durations=REALISTIC) as rig:
        rig.up(workloads.endpoints(endpoints, REGIONS).stack).wait().checked()
        return len(rig.sim.ledger.calls)


def _time_repeat(rig: Rig, start: Callable[[], Process]) -> float:
    """The median of runs that write nothing, after a first that does whatever there is to do."""
    start().wait().checked()
    writes = len(rig.sim.ledger.writes())
    seconds = [start().wait().checked().seconds for _ in range(_REPEATS)]
    if extra := rig.sim.ledger.writes()[writes:]:
        raise Broken(f"a run with nothing to do called {extra[0].name}")
    return statistics.median(seconds)


def _time_race(out: list[str]) -> float:
    """From the cluster being ready until the pool is."""
    durations = Durations(node_pool=40, stockout=60, busy=0)
    with rigged(durations=durations, stock=[{"place": zone, "type": GPU} for zone in out]) as rig:
        printed = rig.up(workloads.gpu_pool(ZONES, race=3).stack).wait().checked()
    rows = json.loads(printed.out)["resources"]
    return float(rows["gpus"]["finished"] - rows["main"]["finished"])
