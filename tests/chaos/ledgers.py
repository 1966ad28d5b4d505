"""Made-up ledgers, for testing the auditor with no simulator."""

from copy import deepcopy
from types import SimpleNamespace

from moorage.model.report import Report
from moorage.sim import Scenario
from moorage.sim.ledger import Interruption, Loss, Resource
from tests.chaos.files import changed
from tests.chaos.promises import Auditor, Violation
from tests.support.stacks import ZONES, cluster, pool, stack

GKE = stack(main=cluster(), gpus=pool())
OTHER_GPU = stack(main=cluster(), gpus=pool(gpu="nvidia-tesla-t4"))
LATER = 100
"""When losses happen. Things are made at 0, and are whole at 1."""


class Trial:
    def __init__(self):
        self.things, self.losses, self.interruptions = [], [], []
        ledger = SimpleNamespace(
            created=lambda named: deepcopy(self.things),
            losses=lambda named: self.losses,
            interruptions=lambda named: self.interruptions,
        )
        self.auditor = Auditor(SimpleNamespace(scenario=Scenario(), ledger=ledger, elapsed=0), "t")

    def up(self, document, outcome, makes=(), seconds=1, error=None):
        self.auditor.begin(0, "up", document)
        for thing in makes:
            thing.number = thing.number or 100 + len(self.things)
            self.things.append(thing)
        report = Report(stack="t", outcome=outcome, error=error, started=0, finished=seconds)
        self.auditor.hold_report(document, report, [])
        self.auditor.hold_remains(document, outcome)

    def give(self, verb, document, *, yes=False, at=LATER - 10):
        given = self.auditor.begin(at, verb, document)
        if yes:
            given.approved_at = at
        return given

    def authority(self, thing, what="delete", left=0, beside=()):
        """What the auditor makes of that loss."""
        self.things += beside
        self.losses.append(Loss(LATER, what, thing, left, [each.number for each in beside]))
        return verdict(self.auditor)


def verdict(auditor):
    try:
        auditor.hold_losses()
    except Violation as violation:
        assert violation.promise == "nothing destroyed without authority"
        return None
    [authority] = auditor.authorities
    return authority


def a_cluster(zone=ZONES[0]):
    return Resource("gke.cluster", "t-main", zone, "RUNNING")


def a_pool(name="t-gpus"):
    config = {"accelerators": [{"acceleratorType": "nvidia-l4"}]}
    return Resource("gke.node_pool", name, ZONES[0], "RUNNING", {"config": config}, machines=1)


def a_marked_pool(number=1, nodes=1, whole_at=1, **labels):
    thing = a_pool()
    labels = {"key": "gpus", "generation": 1} | labels
    thing.body["config"]["labels"] = {f"moorage-{name}": str(labels[name]) for name in labels}
    thing.body["selfLink"] = f"/zones/{ZONES[0]}/clusters/t-main/nodePools/t-gpus"
    thing.number, thing.machines, thing.asked = number, nodes, nodes
    thing.filled = [(whole_at, nodes)] if whole_at else []
    thing.history = list(thing.filled)
    return thing


def in_use(document=GKE, **pool):
    trial, thing = Trial(), a_marked_pool(**pool)
    trial.up(document, "ready", [a_cluster(), thing])
    return trial, thing


def attempted(**pool):
    """Its run was cut off."""
    trial, thing = Trial(), a_marked_pool(**pool)
    trial.give("up", GKE, yes=True, at=0).until = 5
    trial.things += [a_cluster(), thing]
    return trial, thing


def a_model():
    body = {"PrimaryContainer": {"Image": "chat:1"}}
    return Resource("sagemaker.model", "t-model", "us-east-1", "active", body)


def an_endpoint(state, machines):
    body = {"ProductionVariants": [{"InstanceType": "ml.g5.xlarge", "ModelName": "t-model"}]}
    return Resource("sagemaker.endpoint", "t-chat", "us-east-1", state, body, machines)


RETURNING = changed(GKE, "gpus", keep={"return": "1h"})


def interrupt(trial, pool, at=50):
    pool.machines = 0
    pool.history.append((at, 0))
    trial.interruptions.append(Interruption(at, pool.name, pool.number, "node"))


def a_moved_pool(move="heal", **fields):
    pool = a_marked_pool(2, **{"whole_at": 60, "generation": 2, "move": move} | fields)
    pool.name += "-2"
    return pool
