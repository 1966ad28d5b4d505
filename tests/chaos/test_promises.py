"""Breaches that no planted bug makes, put to the auditor as ledgers."""

import math
from copy import deepcopy

import pytest

from moorage.model.errors import error_info
from moorage.model.report import Report, ResourceStatus
from moorage.sim.ledger import Interruption, Loss
from tests.chaos.ledgers import (
    GKE,
    LATER,
    OTHER_GPU,
    RETURNING,
    Trial,
    a_cluster,
    a_marked_pool,
    a_model,
    a_moved_pool,
    a_pool,
    an_endpoint,
    in_use,
    interrupt,
)
from tests.chaos.promises import NotYet, Violation
from tests.support.stacks import cluster, endpoint, pool, stack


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


def take_back_an_abandoned_edit(edited, *, yes=True, until=math.inf):
    trial, old = in_use()
    trial.give("up", edited, yes=yes).until = until
    trial.losses.append(Loss(LATER, "delete", deepcopy(old), 0, []))
    old.state = "deleted"
    trial.up(GKE, "ready", [a_marked_pool(number=2, generation=3)])


def test_an_abandoned_run_may_finish_its_edit_before_that_is_taken_back():
    take_back_an_abandoned_edit(OTHER_GPU)


@pytest.mark.parametrize(
    ("edited", "given"), [(GKE, {}), (OTHER_GPU, {"yes": False}), (OTHER_GPU, {"until": LATER - 1})]
)
def test_an_abandoned_run_excuses_only_what_it_was_approved_to_edit(edited, given):
    with pytest.raises(Violation, match="nothing lost"):
        take_back_an_abandoned_edit(edited, **given)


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
    throttled = error_info("throttled", "Rate exceeded")
    Trial().up(GKE, "failed", seconds=30, error=throttled)

    with pytest.raises(Violation, match="it finishes"):
        Trial().up(GKE, "failed", error=throttled)


@pytest.mark.parametrize(
    ("fields", "promise"),
    [({"expires": 14}, "nothing lost"), ({"error": error_info("internal", "no")}, "it finishes")],
)
def test_a_ttl_that_overtakes_a_report_excuses_only_what_has_gone(fields, promise):
    document, auditor = GKE | {"ttl": "15s"}, Trial().auditor
    report = Report(stack="t", outcome="ready", started=0, finished=1, expires=16)
    auditor.begin(0, "up", document)
    auditor.hold_overtaken(document, report)

    with pytest.raises(Violation, match=promise):
        auditor.hold_overtaken(document, report.model_copy(update=fields))


def test_the_pool_that_keep_moved_to_must_stay_in_its_turn():
    (trial, old), new = in_use(), a_moved_pool()
    interrupt(trial, old)
    trial.authority(deepcopy(old), beside=[new])
    old.state = "deleted"
    trial.auditor.hold_remains(GKE, "cancelled")
    new.state = "deleted"

    with pytest.raises(Violation, match="nothing lost"):
        trial.auditor.hold_remains(GKE, "cancelled")


@pytest.mark.parametrize(("second", "raised"), [(a_moved_pool(), NotYet), (a_pool(), Violation)])
def test_a_second_pool_is_waited_for_only_in_a_move(second, raised):
    trial, _ = in_use()
    trial.things.append(second)

    with pytest.raises(Violation, match="nothing left") as caught:
        trial.auditor.hold_remains(GKE, "ready")
    assert caught.type is raised


def test_a_lost_pool_is_healed_once_one_whole_pool_is_left():
    trial, old = in_use()
    interrupt(trial, old)
    for more in ([], [a_moved_pool()]):
        trial.things += more
        with pytest.raises(NotYet, match="it keeps its GPUs"):
            trial.auditor.hold_whole(GKE, "gpus")

    old.state = "deleted"

    trial.auditor.hold_whole(GKE, "gpus", "on-demand")
    with pytest.raises(NotYet, match="it keeps its GPUs"):
        trial.auditor.hold_whole(GKE, "gpus", "spot")


def test_a_return_runs_fewer_machines_only_by_an_interruption():
    trial, old = in_use(RETURNING)
    trial.things.append(a_moved_pool("return"))
    old.history.append((61, 0))
    trial.auditor.hold_losses()

    old.history[-1] = (59, 0)
    with pytest.raises(Violation, match="it keeps its GPUs"):
        trial.auditor.hold_losses()

    trial.interruptions.append(Interruption(59, old.name, old.number, "node"))
    trial.auditor.hold_losses()


def a_report(state):
    row = ResourceStatus(kind="gke.node_pool", state=state)
    return Report(stack="t", outcome=state, resources={"gpus": row})


def test_a_pool_that_cannot_be_healed_is_called_ready():
    Trial().auditor.hold_degraded("gpus", a_report("degraded"))

    with pytest.raises(Violation, match="no false ready"):
        Trial().auditor.hold_degraded("gpus", a_report("ready"))


def test_a_whole_pool_is_called_degraded():
    trial, thing = in_use()
    trial.give("up", GKE)
    with pytest.raises(Violation, match="is not degraded"):
        trial.auditor.hold_report(GKE, a_report("degraded"))

    interrupt(trial, thing)

    trial.auditor.hold_report(GKE, a_report("degraded"))
