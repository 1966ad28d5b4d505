"""What the views say of a pool that is short, has moved or is on trial."""

import pytest

from moorage.cli.exits import BY_OUTCOME
from moorage.cli.views.lists import stacks_view
from moorage.cli.views.plans import plan_view
from moorage.cli.views.rows import changed_lines, live_view
from moorage.cli.views.summary import summary
from moorage.decisions import summaries
from moorage.model.errors import error_info
from moorage.model.keep import Move
from moorage.model.plan import Plan, Step
from moorage.model.report import ResourceStatus, Trial
from tests.cli.test_views import POOL, ZONE_A, ZONE_B, report, said

SHORT = "1 of 2 nodes running"


def short(**fields):
    return ResourceStatus(kind=POOL, state="degraded", note=SHORT, finished=1, **fields)


@pytest.mark.parametrize("error", [None, error_info("stockout", "No L4s.")])
def test_every_view_says_degraded_and_how_many_nodes_run(error):
    degraded = report("degraded", top={"finished": 1}, gpus=short(error=error))
    shown = [
        said(summary(degraded, 1)),
        said(live_view(degraded, 1, 40)),
        " ".join(changed_lines(report(), degraded)),
        summaries.details(degraded),
        " ".join(summaries.announcement(degraded)),
    ]
    assert [text for text in shown if "degraded" not in text or SHORT not in text] == []
    assert "t degraded" in said(stacks_view([degraded], 1, []))
    assert BY_OUTCOME["degraded"] == 3


def test_a_degraded_pool_keeps_its_outputs_and_its_next_steps():
    degraded = report("degraded", top={"finished": 1}, gpus=short(outputs={"zone": "z"}))
    shown = said(summary(degraded, 1, kept=False))
    assert "gpus zone z" in shown
    assert "moorage up FILE" in shown
    assert "moorage down t" in shown


def test_moves_have_their_time_and_reason_and_a_trial_its_end():
    move = Move(key="gpus", at=0, reason="heal", before=ZONE_A, after=ZONE_B)
    trial = Trial(key="gpus", name="t-gpus-3", candidate=ZONE_A, ends=420)
    shown = said(summary(report("ready", top={"moves": [move] * 12, "trials": [trial]}), 120))
    assert shown.count("gpus healed 2m00s ago us-central1-a nvidia-l4 → us-central1-b") == 10
    assert "and 2 earlier" in shown
    assert "t-gpus-3 (us-central1-a nvidia-l4): it takes over in 5m00s" in shown


@pytest.mark.parametrize(("asks", "flag"), [(False, "no approval"), (True, "approval")])
def test_a_plan_says_whether_a_replacement_needs_approval(asks, flag):
    step = Step(key="gpus", kind=POOL, action="replace", needs_consent=asks)
    shown = said(plan_view(Plan(stack="t", steps=[step])))
    assert (f"[needs {flag}]" in shown, shown.count("approval")) == (True, 1)


def test_that_no_worker_stays_to_heal_is_said_and_is_no_warning():
    pooled = report("ready", top={"timers": ["keep"]})
    shown = said(summary(pooled, 0, kept=False))
    assert "No worker stays running to heal" in shown
    assert "warning" not in shown
    assert "worker" not in said(summary(pooled, 0, kept=True))


def test_a_stored_report_gives_its_age_and_what_could_not_be_read():
    stored = summaries.as_stored(report("ready", top={"as_of": 10}), 310, {"`gpus`": "it is down"})
    shown = said(summary(stored, 310))
    assert stored.model_dump()["age"] == 300
    assert "t is ready · stored report, 5m00s old" in shown
    assert "warning: `gpus` could not be read from the cloud" in shown
