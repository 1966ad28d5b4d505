"""Breaches that no planted bug makes, put to the auditor as ledgers."""

import math
import time
from copy import deepcopy
from types import SimpleNamespace

import pytest

from moorage.model.errors import error_info
from moorage.model.report import Report, ResourceStatus
from moorage.sim import Scenario
from moorage.sim.ledger import Interruption, Loss, Resource
from tests.chaos import manifests
from tests.chaos.files import changed
from tests.chaos.history import History
from tests.chaos.promises import Auditor, NotYet, Violation
from tests.chaos.workloads import ObjectLoss, WorkloadAuditor
from tests.support.kubernetes import deployment
from tests.support.stacks import ZONES, cluster, endpoint, pool, stack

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
    ("verb", "document", "yes", "expected"),
    [
        ("down", GKE, True, "approved"),
        ("up", OTHER_GPU, True, "approved"),
        ("up", stack(main=cluster()), True, "approved"),
        ("up", OTHER_GPU, False, None),
        ("up", changed(GKE, "gpus", labels={"team": "a"}), True, None),
    ],
)
def test_a_delete_needs_a_yes_to_a_file_that_calls_for_it(verb, document, yes, expected):
    trial, thing = in_use()
    trial.give(verb, document, yes=yes)

    assert trial.authority(thing) == expected


def test_a_yes_ends_with_its_run():
    trial, thing = in_use()
    trial.give("up", OTHER_GPU, yes=True, at=20).until = 30
    trial.give("up", OTHER_GPU)

    assert trial.authority(thing) is None


@pytest.mark.parametrize(
    ("what", "left", "expected"),
    [("shrink", 2, "approved"), ("shrink", 1, None), ("recreate", 3, None)],
)
def test_a_yes_to_a_shrink_covers_only_that_shrink(what, left, expected):
    trial, thing = in_use(changed(GKE, "gpus", nodes=3), nodes=3)
    trial.give("up", changed(GKE, "gpus", nodes=2), yes=True)

    assert trial.authority(thing, what, left) == expected


@pytest.mark.parametrize(
    ("whole_at", "expected"), [(None, "still short"), (LATER - 1, "still short"), (1, None)]
)
def test_an_abandoned_attempt_goes_only_if_a_fresh_look_could_show_it_short(whole_at, expected):
    trial, thing = attempted(whole_at=whole_at)

    assert trial.authority(thing) == expected


@pytest.mark.parametrize(
    ("winner", "expected"),
    [({"generation": 2}, "lost a race"), ({}, None), ({"generation": 2, "key": "other"}, None)],
)
def test_a_racer_loses_only_to_one_of_its_own_key_that_is_no_older(winner, expected):
    trial, thing = attempted(generation=2)

    assert trial.authority(thing, beside=[a_marked_pool(2, **winner)]) == expected


def test_what_is_in_use_loses_no_race_to_its_replacement():
    trial, thing = in_use()
    trial.give("up", OTHER_GPU)

    assert trial.authority(thing, beside=[a_marked_pool(2, generation=2)]) is None


@pytest.mark.parametrize(("made_at", "expected"), [(LATER - 9, "cancelled"), (0, None)])
def test_a_cancel_covers_only_what_that_run_made(made_at, expected):
    trial, thing = attempted()
    trial.give("up", GKE).cancelled_at = LATER - 1
    thing.made_at = made_at

    assert trial.authority(thing) == expected


@pytest.mark.parametrize(
    ("top", "expires_in", "expected"),
    [({"ttl": "9s"}, 9, "expired"), ({"ttl": "1h"}, 3600, None), ({}, 9, None)],
)
def test_expiry_needs_a_ttl_in_the_last_file_and_a_label_that_has_passed(top, expires_in, expected):
    trial, thing = in_use(GKE | top, expires=int(time.time()) + expires_in)

    assert trial.authority(thing) == expected


@pytest.mark.parametrize(
    ("yields", "label", "left", "rival", "expected"),
    [
        ({"down_to": 1}, {"yields": "true"}, 1, True, "preempted"),
        ({"down_to": 1}, {"yields": "true"}, 0, True, None),
        ({"down_to": 1}, {"yields": "true"}, 1, False, None),
        ({"down_to": 1}, {}, 1, True, None),
        (None, {"yields": "true"}, 1, True, None),
    ],
)
def test_preemption_needs_a_rival_and_a_pool_that_still_yields(
    yields, label, left, rival, expected
):
    trial, thing = in_use(changed(GKE, "gpus", nodes=2, yields=yields), nodes=2, **label)
    trial.auditor.rivals = [history := History()]
    history.add("up" if rival else "down", GKE, LATER - 5)

    assert trial.authority(thing, "shrink", left) == expected


@pytest.mark.parametrize(("in_file", "label"), [(True, {}), (None, {"protect": "true"})])
def test_protect_outranks_an_approval(in_file, label):
    document = changed(GKE, "gpus", protect=in_file)
    trial, thing = in_use(document, **label)
    trial.give("down", document, yes=True)

    assert trial.authority(thing) is None


@pytest.mark.parametrize(
    ("listed", "yes", "expected"),
    [
        ({"serve": []}, True, "approved"),
        ({"serve": []}, False, None),
        ({"serve": [], "train": [deployment("web")]}, True, None),
        ({"online": [deployment("web")]}, True, None),
        ({"serve": [deployment("canary", manifests.BROKEN)]}, True, None),
        ({"online": [deployment("canary", manifests.BROKEN)]}, True, None),
    ],
)
def test_an_object_goes_only_if_no_manifest_lists_it_and_the_rest_rolls_out(listed, yes, expected):
    web = deployment("web")
    owner = {"moorage-owner": "t/t/moorage-t-serve"}
    web["metadata"] |= {"namespace": "t", "uid": "1", "annotations": owner}
    cluster = SimpleNamespace(losses=[ObjectLoss(LATER, "Deployment", web, made_at=0)])
    auditor = WorkloadAuditor(cluster, "t")
    document = stack(**{key: {"objects": objects} for key, objects in listed.items()})
    given = auditor.begin(LATER - 10, "up", document)
    if yes:
        given.approved_at = given.began

    assert verdict(auditor) == expected


RETURNING = changed(GKE, "gpus", keep={"return": "1h"})


def interrupt(trial, pool, at=50):
    pool.machines = 0
    pool.history.append((at, 0))
    trial.interruptions.append(Interruption(at, pool.name, pool.number, "node"))


def a_moved_pool(move="heal", **fields):
    pool = a_marked_pool(2, **{"whole_at": 60, "generation": 2, "move": move} | fields)
    pool.name += "-2"
    return pool


@pytest.mark.parametrize(
    ("document", "is_short", "successor", "expected"),
    [
        (GKE, True, a_moved_pool(), "moved by keep"),
        (RETURNING, False, a_moved_pool("return"), "moved by keep"),
        (GKE, False, a_moved_pool(), None),
        (GKE, False, a_moved_pool("return"), None),
        (changed(GKE, "gpus", keep={"heal": False}), True, a_moved_pool(), None),
        (changed(GKE, "gpus", protect=True), True, a_moved_pool(), None),
        (GKE, True, a_moved_pool(key="other"), None),
        (GKE, True, a_moved_pool(whole_at=LATER + 1), None),
        (GKE, True, a_marked_pool(2, generation=2), None),
        (GKE, True, None, None),
    ],
)
def test_keep_deletes_only_as_the_file_allows_and_beside_a_whole_pool(
    document, is_short, successor, expected
):
    trial, old = in_use(document)
    if is_short:
        interrupt(trial, old)

    assert trial.authority(old, beside=[successor] if successor else []) == expected


@pytest.mark.parametrize(("nodes", "expected"), [(2, "moved by keep"), (1, None)])
def test_keep_moves_only_to_a_pool_that_is_as_large(nodes, expected):
    trial, old = in_use(changed(GKE, "gpus", nodes=2), nodes=2)
    interrupt(trial, old)

    assert trial.authority(old, beside=[a_moved_pool(nodes=nodes)]) == expected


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
