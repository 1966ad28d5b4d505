"""Which authority the auditor finds for a loss, if any."""

import time
from types import SimpleNamespace

import pytest

from tests.chaos import manifests
from tests.chaos.files import changed
from tests.chaos.history import History
from tests.chaos.ledgers import (
    GKE,
    LATER,
    OTHER_GPU,
    RETURNING,
    a_marked_pool,
    a_moved_pool,
    attempted,
    in_use,
    interrupt,
    verdict,
)
from tests.chaos.workloads import ObjectLoss, WorkloadAuditor
from tests.support.kubernetes import deployment
from tests.support.stacks import cluster, stack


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
