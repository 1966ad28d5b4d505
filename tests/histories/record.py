"""Record the histories of a release: `python -m tests.histories.record 0.2`.

Every workflow is taken both in mid-run and finished. See docs/upgrading.md.
"""

import asyncio
import json
import lzma
import sys
from functools import cache
from pathlib import Path

from temporalio.client import WorkflowHistory

from moorage.activities.state.store import StateStore
from moorage.model.clusters import ClustersTask
from moorage.model.location import SearchScope
from moorage.model.logs import LogsTask
from moorage.model.rate_limit import TurnRequest
from moorage.sim import Scenario, Simulator
from tests import conftest  # noqa: F401  It keeps every client off real clouds.
from tests.support.stacks import ZONES, address, cluster, endpoint, every_kind, pool, stack
from tests.support.temporal import TemporalServer, closed_port
from tests.support.waiting import until
from tests.support.world import World

FOLDER = Path(__file__).parent


@cache
def histories(path):
    stored = json.loads(lzma.decompress(path.read_bytes()))
    return [WorkflowHistory.from_json(each["id"], each["history"]) for each in stored]


def type_of(history):
    return history.events[0].workflow_execution_started_event_attributes.workflow_type.name


async def play(world, snapshot):
    """The main job, a race, a move of region, a held plan, a cancel, timers and a deletion."""
    world.set(stock=[{"place": ZONES[0], "type": "nvidia-l4"}], durations={"stockout": 600})
    document = every_kind() | {"watch": {"every": "1h", "repair": True}, "ttl": "1h"}
    document["resources"]["gpus"] = pool(ZONES, placement={"race": 2})
    await world.ready(document)
    await snapshot()
    world.sim.skip(600)
    await world.cleaned("t")

    world.set(durations={"node_pool": 600, "stockout": 0.4})
    document["resources"]["gpus"] = pool(gpu="nvidia-tesla-v100")
    plan = await world.plan(document)
    run = await world.start(document)
    await world.report_when("t", lambda report: report.outcome == "needs_approval")
    await snapshot()
    await run.approve(plan)
    await until(lambda: len(world.gpu_pools()) == 2)
    await snapshot()
    world.set(durations={"node_pool": 0.2})
    world.sim.skip(600)
    await run.result()

    world.set(stock=[{"place": "us-central1", "type": "nvidia-l4"}])
    regions = cluster(locations=[ZONES[0], "us-east4-a"])
    await world.ready(stack("moved", main=regions, gpus=pool([ZONES[0], "us-east4-a"])))
    run = await world.start(stack("waits", main=cluster(), gpus=pool(placement={"wait": "1h"})))
    await world.row_when("waits", "gpus", lambda row: len(row.attempts) > 1)
    await snapshot()
    await run.cancel()
    await run.result()

    await world.ready(stack("brief", {"ttl": "1s"}, ingress=address()))
    await world.report_when("brief", lambda report: report.outcome == "deleted")
    await world.stacks.reap(SearchScope.of(projects=["demo-project"]), delete=True)

    world.set(durations={"delete": 600})
    run = await world.stacks.down("t")
    await world.row_when("t", "gpus", lambda row: row.state == "deleting" and row.waiting_for)
    await snapshot()
    world.set(durations={"delete": 0.2})
    world.sim.skip(600)
    await run.result()
    await snapshot()


async def play_the_rest(world, snapshot):
    """A preemption and its undoing, a dead webhook, an autoscaler, moves, turns and reads."""
    world.set(stock=[], quota=[{"metric": "NVIDIA_A100_GPUS", "limit": 1}])
    shared = {"cluster": {"name": "moved-main", "location": "us-east4-a"}}
    shared |= {"gpu": "nvidia-tesla-a100", "zones": ["us-east4-a"]}
    await world.ready(stack("low", gpus=pool(**shared, yields={"grace": "3s"})))
    run = await world.start(stack("high", {"priority": 1}, gpus=pool(**shared, preempt=True)))
    await world.row_when("low", "gpus", lambda row: row.warnings)
    await snapshot()
    await run.result()
    await world.down("high")

    webhook = {"notify": f"http://127.0.0.1:{closed_port()}/"}
    scaler = {"kind": "autoscaler", "endpoint": "chat", "target": 10, "max": 8}
    await world.ready(stack("scaled", webhook, chat=endpoint(), scaler=scaler))
    await snapshot()
    await world.stacks.logs(LogsTask(stack="scaled", key="chat"))
    await world.down("scaled")

    spot = [{"gpu": "nvidia-tesla-t4", "zones": ["us-east4-a"], "capacity": ["spot", "on-demand"]}]
    keep = {"heal": "0s", "return": "1s", "trial": "1s", "drain": False}
    await world.ready(stack("kept", gpus=pool(**shared, candidates=spot, keep=keep)))
    world.set(stock=[{"capacity": "spot"}])
    world.sim.interrupt()
    await world.report_when("kept", lambda report: report.moves)
    await snapshot()
    world.sim.restock()
    await world.report_when("kept", lambda report: len(report.moves) == 2 and report.finished)
    await world.client.execute_workflow("Status", "kept", id="kept/status", task_queue="moorage")
    await world.down("kept")

    store = StateStore(world.client)
    for accepted in range(3):
        await store.ask_for_turn("aws/eks/us-east-1", 1, TurnRequest(worker="a", accepted=accepted))

    await world.stacks.clusters(ClustersTask(stack="moved"))
    await world.client.execute_workflow("Doctor", id="moorage:doctor", task_queue="moorage")
    await snapshot()


async def record():
    taken = {}

    async def snapshot():
        async for found in world.client.list_workflows():
            if (found.run_id, found.history_length) in taken:
                continue
            handle = world.client.get_workflow_handle(found.id, run_id=found.run_id)
            history = await handle.fetch_history()
            events = _without_machine_details(history.to_json_dict())
            taken[found.run_id, len(history.events)] = {"id": found.id, "history": events}

    with TemporalServer() as temporal, Simulator(Scenario.quick()) as sim:
        async with World(temporal, sim) as world:
            await play(world, snapshot)
            await play_the_rest(world, snapshot)
    return list(taken.values())


def _without_machine_details(value):
    if isinstance(value, dict):
        sticky = value.get("kind") == "TASK_QUEUE_KIND_STICKY"  # Named after its worker.
        private = ("identity", "stackTrace", "lastWorkerIdentity", *(["name"] if sticky else []))
        return {k: _without_machine_details(v) for k, v in value.items() if k not in private}
    return list(map(_without_machine_details, value)) if isinstance(value, list) else value


if __name__ == "__main__":
    [release] = sys.argv[1:]
    text = json.dumps(asyncio.run(record()), separators=(",", ":"))
    (FOLDER / f"{release}.json.xz").write_bytes(lzma.compress(text.encode()))
