import io
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from moorage.cli.views.format import candidate, clean, duration
from moorage.cli.views.plans import plan_view
from moorage.cli.views.rows import changed_lines, live_view
from moorage.cli.views.summary import summary
from moorage.model.errors import error_info
from moorage.model.graph import CloudIdentity
from moorage.model.plan import Plan, Step
from moorage.model.report import AttemptResult, Leftover, Operation, Report, ResourceStatus
from moorage.model.resource import Change

POOL = "gke.node_pool"
ZONE_A, ZONE_B = ({"gpu": "nvidia-l4", "zone": f"us-central1-{z}"} for z in "ab")


def rendered(view, width=200):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    console.print(view)
    return console.file.getvalue()


def said(view):
    return " ".join(rendered(view).split())


def report(outcome=None, /, top=None, **rows):
    return Report(stack="t", outcome=outcome, resources=rows, **(top or {}))


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [(-1, "0s"), (59.9, "59s"), (61, "1m01s"), (7500, "2h05m"), (90000, "1d01h")],
)
def test_durations(seconds, shown):
    assert duration(seconds) == shown


def test_a_candidate_reads_as_where_then_what():
    assert candidate(ZONE_A | {"count": 4, "capacity": "spot"}) == "us-central1-a 4x nvidia-l4 spot"


def test_ordinary_text_is_left_alone():
    words = "arn:aws:iam::123456789012:role/x [bold]é[/] :smile:"
    assert clean(words) == words
    assert words in said(summary(report("failed", top={"error": error_info("denied", words)}), 0))


PIECES = ["::error::x", "\n", "\r", " ", "\x1b[2J", "\x1b]0;t\x07", "\x9b", "##[error]", ":", "ab"]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_outside_text_drives_neither_a_terminal_nor_a_ci_runner(words):
    why = error_info("invalid", words, words)
    row = ResourceStatus(
        kind=POOL,
        state="failed",
        error=why,
        outputs={"name": words},
        commands=[words],
        attempts=[AttemptResult(candidate={"zone": words}, outcome="invalid", message=words)],
    )
    step = Step(key="a", kind=POOL, action="update", changes=[Change(field=words, after=words)])
    views = [
        summary(report("failed", a=row), 0),
        live_view(report(a=row), 0, 40),
        plan_view(Plan(stack="t", steps=[step], warnings=[words])),
    ]
    for line in "".join(rendered(view, 1000) for view in views).split("\n"):
        assert not line.lstrip().startswith("::")
        assert "##[" not in line
        assert "Cc" not in map(unicodedata.category, line)


def test_the_live_view_shows_each_racer_and_its_wait():
    racers = [Operation(candidate=ZONE_A, waiting_for="its nodes"), Operation(candidate=ZONE_B)]
    view = live_view(
        report(gpus=ResourceStatus(kind=POOL, state="creating", trying=racers, started=5)), 70, 40
    )
    assert (
        "gpus creating 1m05s us-central1-a nvidia-l4: waiting for its nodes us-central1-b nvidia-l4"
    ) in said(view)


def test_a_crowded_live_view_fits_and_keeps_what_needs_attention():
    rows = {
        f"r{n}": ResourceStatus(kind=POOL, state="ready", note="long " * 50) for n in range(499)
    }
    rows["last"] = ResourceStatus(kind=POOL, state="failed", error=error_info("denied", "no"))
    lines = rendered(live_view(report(**rows), 0, 24), 80).splitlines()
    assert len(lines) < 24
    assert "499 ready, 1 failed" in lines[0]
    assert lines[-2].split() == ["✗", "last", "failed", "denied:", "no"]
    assert lines[-1].split() == ["and", "481", "more"]


def test_plain_lines_tell_only_what_changed():
    still = ResourceStatus(kind=POOL, state="waiting", waiting_for="main")
    loser = Leftover(key="b", kind=POOL, name="b-1")
    before = report(
        top={"cleanup": [loser]}, a=still, b=ResourceStatus(kind=POOL, state="creating")
    )
    lost = AttemptResult(candidate=ZONE_A, outcome="stockout", message="none left")
    after = report(
        a=still, b=ResourceStatus(kind=POOL, state="ready", note="2 nodes", attempts=[lost])
    )
    assert list(changed_lines(before, after)) == [
        "b: stockout: us-central1-a nvidia-l4: none left",
        "b: ready: 2 nodes",
        "b: removed b-1",
    ]


def test_a_plan_is_a_diff_with_its_risks_and_its_gpus():
    step = Step(
        key="gpus",
        kind=POOL,
        action="replace",
        changes=[Change(field="disk.size_gb", before=100, after=200, effect="replace")],
        note="1 of 2 nodes running",
        drift=True,
        needs_consent=True,
        deletes_first=True,
    )
    gpus = {"gpus_wanted": 2, "gpus_racing": 4, "gpus_peak": 6}
    shown = said(plan_view(Plan(stack="t", scope=CloudIdentity(project="p"), steps=[step], **gpus)))
    assert "Plan for t (project p)" in shown
    assert "(1 of 2 nodes running) [drift] [needs approval] [deletes first]" in shown
    assert "disk.size_gb: 100 → 200 (needs a new one)" in shown
    assert "1 to replace. GPUs: 2 wanted, 4 while racing, 6 at most." in shown


def test_the_summary_gives_every_attempt_and_what_to_do():
    over = AttemptResult(
        candidate=ZONE_A, outcome="quota", message="Over.", advice="Raise it.", seconds=3
    )
    row = ResourceStatus(
        kind=POOL, state="no_capacity", attempts=[over], error=error_info("quota", "Over.")
    )
    stuck = Leftover(
        key="gpus", kind=POOL, name="g-1", error=error_info("denied", "No.", "Grant it.")
    )
    shown = said(summary(report("no_capacity", top={"cleanup": [stuck]}, gpus=row), 0))
    assert "gpus quota 3s us-central1-a nvidia-l4 Over. → Raise it." in shown
    assert "g-1 could not be removed, and may be billed. Grant it." in shown


def test_timers_with_no_worker_are_warned_of():
    timed = report("ready", top={"timers": ["ttl"], "expires": 3600})
    assert "nothing will act on ttl" in said(summary(timed, 0, kept=False))
    assert "nothing will act" not in said(summary(timed, 0, kept=True))
