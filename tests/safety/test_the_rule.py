"""The rule for destroying, as rows."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.decisions.destruction import (
    Abandonment,
    Approval,
    Expiry,
    Policy,
    Preemption,
    authorize,
)
from moorage.model.errors import ErrorInfo
from moorage.model.resource import Change, Observation, Ownership, ResourceRef

TERMS = "to-1-at-priority-0"
REFUSED = None


def pool(running=2, phase="ready", delivered=True, inherits=False, **labels):
    ref = ResourceRef(
        kind="pool", name="p", location={}, ownership=Ownership(stack="t", key="gpus", **labels)
    )
    return Observation(
        ref=ref, phase=phase, size=2, running=running, delivered=delivered, inherits=inherits
    )


def shrink(to):
    return Change(field="nodes", before=2, after=to, effect="disruptive")


UPGRADE = Change(field="version", before="1", after="2", effect="disruptive")
PRUNE = Change(field="Job/train", before="present", effect="disruptive", deletes=True)
STILLBORN = {"running": 1, "phase": "failed", "delivered": False}


@pytest.mark.parametrize(
    ("seen", "change", "grounds", "authority"),
    [
        (pool(), None, Approval(), "approval"),
        (pool(), shrink(1), Approval(["nodes"]), "approval"),
        (pool(), shrink(1), Approval(["version"]), REFUSED),
        (pool(), None, Approval(["nodes"]), REFUSED),
        (pool(), None, Abandonment([pool()]), "lost_race"),
        (pool(), None, Abandonment([pool(running=1)]), REFUSED),
        (pool(), None, Abandonment([pool(phase="deleting")]), REFUSED),
        (pool(), None, Abandonment([pool(phase="pending", delivered=False)]), REFUSED),
        (pool(), None, Abandonment(), REFUSED),
        (pool(running=1), None, Abandonment(), "never_delivered"),
        (pool(**STILLBORN), None, Abandonment(), "never_delivered"),
        (pool(), None, Abandonment(cancelled=True), "cancel"),
        (pool(inherits=True), None, Abandonment(cancelled=True), REFUSED),
        (pool(expires=10), None, Expiry(10), "expiry"),
        (pool(expires=11), None, Expiry(10), REFUSED),
        (pool(), None, Expiry(10), REFUSED),
        (pool(yields=TERMS), shrink(1), Preemption(TERMS, 1), "preemption"),
        (pool(yields=TERMS), shrink(0), Preemption(TERMS, 1), REFUSED),
        (pool(yields=TERMS), None, Preemption(TERMS, 1), REFUSED),
        (pool(yields="to-1-at-priority-9"), shrink(1), Preemption(TERMS, 1), REFUSED),
        (pool(), shrink(1), Preemption(TERMS, 1), REFUSED),
        (pool(), shrink(1), Policy(1), "policy"),
        (pool(), shrink(0), Policy(1), REFUSED),
        (pool(), PRUNE, Policy(1), REFUSED),
        (pool(protect=True), None, Approval(lifts_protection=True), "approval"),
        (pool(protect=True), UPGRADE, Approval(), "approval"),
        (pool(protect=True), None, Abandonment([pool(protect=True)]), "lost_race"),
        (pool(protect=True, **STILLBORN), None, Abandonment(), "never_delivered"),
    ],
)
def test_authority(seen, change, grounds, authority):
    ruling = authorize(seen, change, [grounds])

    assert (REFUSED if isinstance(ruling, ErrorInfo) else ruling) == authority


EVERY_GROUND = [
    Approval(),
    Abandonment([pool()], cancelled=True),
    Expiry(10),
    Preemption(TERMS, 0),
    Policy(0),
]
LOSSES = st.sampled_from([None, shrink(1), PRUNE])


@given(LOSSES, st.lists(st.sampled_from(EVERY_GROUND)), st.integers(0, 2))
def test_protect_overrides_every_authority(change, grounds, running):
    seen = pool(running, protect=True, expires=1, yields=TERMS)

    assert "is protected" in authorize(seen, change, grounds).message


@given(LOSSES, st.integers(0, 2))
def test_with_no_grounds_nothing_goes(change, running):
    assert isinstance(authorize(pool(running, expires=1, yields=TERMS), change, []), ErrorInfo)
