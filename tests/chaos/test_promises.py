"""Breaches that no planted bug makes, put to the auditor as ledgers."""

from copy import deepcopy
from types import SimpleNamespace

import pytest

from moorage.contracts.faults import fault
from moorage.contracts.report import Report
from moorage.sim import Scenario
from moorage.sim.ledger import Resource
from tests.chaos.promises import Auditor, Violation
from tests.support.stacks import ZONES, cluster, endpoint, pool, stack

GKE = stack(main=cluster(), gpus=pool())


class Trial:
    def __init__(self):
        self.things = []
        ledger = SimpleNamespace(created=lambda named: deepcopy(self.things))
        self.auditor = Auditor(SimpleNamespace(scenario=Scenario(), ledger=ledger), "t")

    def up(self, document, outcome, makes=(), seconds=1, error=None):
        self.auditor.begin(0, "up", document)
        self.things += makes
        report = Report(stack="t", outcome=outcome, error=error, started=0, finished=seconds)
        self.auditor.hold_report(document, report, [])
        self.auditor.hold_remains(document, outcome)


def a_cluster(zone=ZONES[0]):
    return Resource("gke.cluster", "t-main", zone, "RUNNING")


def a_pool(name="t-gpus"):
    config = {"accelerators": [{"acceleratorType": "nvidia-l4"}]}
    return Resource("gke.node_pool", name, ZONES[0], "RUNNING", {"config": config}, machines=1)


def a_model():
    body = {"PrimaryContainer": {"Image": "chat:1"}}
    return Resource("sagemaker.model", "t-model", "us-east-1", "active", body)


def an_endpoint(state, machines):
    body = {"ProductionVariants": [{"InstanceType": "ml.g5.xlarge", "ModelName": "t-model"}]}
    return Resource("sagemaker.endpoint", "t-chat", "us-east-1", state, body, machines)


def test_clean_up_takes_the_winner():
    trial, winner = Trial(), a_pool()
    trial.up(GKE, "ready", [a_cluster(), winner])
    winner.state = "deleted"

    with pytest.raises(Violation, match="no false ready"):
        trial.auditor.hold_remains(GKE, "ready")


def test_an_edit_that_fails_takes_what_worked():
    trial, old = Trial(), a_pool()
    edited = stack(main=cluster(), gpus=pool(gpu="nvidia-tesla-t4"))
    trial.up(GKE, "ready", [a_cluster(), old])
    trial.up(edited, "cancelled")
    old.state = "deleted"

    with pytest.raises(Violation, match="nothing lost"):
        trial.up(edited, "cancelled")


@pytest.mark.parametrize("spare", [a_pool("t-racer"), a_cluster("us-east4-a"), a_model()])
def test_a_cancel_leaves_something_whole_that_nothing_needs(spare):
    document = stack(chat=endpoint(), **GKE["resources"])
    Trial().up(document, "cancelled", [a_cluster(), a_pool()])

    with pytest.raises(Violation, match="nothing left"):
        Trial().up(document, "cancelled", [a_cluster(), a_pool(), spare])


@pytest.mark.parametrize("unfit", [an_endpoint("Failed", 2), an_endpoint("InService", 1)])
def test_an_endpoint_is_called_ready_that_is_not_all_there(unfit):
    document = stack(chat=endpoint(instances=2))
    Trial().up(document, "ready", [a_model(), an_endpoint("InService", 2)])

    with pytest.raises(Violation, match="no false ready"):
        Trial().up(document, "ready", [a_model(), unfit])


def test_a_command_gives_up_at_the_first_throttle():
    throttled = fault("throttled", "Rate exceeded")
    Trial().up(GKE, "failed", seconds=30, error=throttled)

    with pytest.raises(Violation, match="it finishes"):
        Trial().up(GKE, "failed", error=throttled)
