from moorage.decisions.reconcile import due_keys, has_expired, repairs
from moorage.model.errors import error_info
from moorage.model.graph import Watch
from moorage.model.messages import PlanResult
from moorage.model.plan import Plan, Step
from moorage.model.state import Entry, Record
from tests.support.tables import table

NOW = 1000
REPORT, REPAIR = Watch(every=60), Watch(every=60, repair=True)
DENIED = error_info("denied", "a permission is missing")


def step(key, action, **details):
    return Step(key=key, kind="gke.node_pool", action=action, **details)


@table(
    "revisits, due",
    {
        "no resources": ({}, set()),
        "no hold": ({"a": None}, set()),
        "a hold that goes on": ({"a": NOW + 1}, set()),
        "a hold that ends now": ({"a": NOW}, {"a"}),
        "each hold that has ended": ({"a": NOW - 1, "b": NOW + 1, "c": 1}, {"a", "c"}),
    },
)
def test_a_resource_is_due_from_the_end_of_its_hold(revisits, due):
    entries = {key: Entry(revisit=revisit) for key, revisit in revisits.items()}

    assert due_keys(Record(stack="s", entries=entries), NOW) == due


DRIFTED = [step("a", "update"), step("b", "create")]


@table(
    "steps, due, watch, applied",
    {
        "no watch": (DRIFTED, set(), None, set()),
        "a watch that only reports": (DRIFTED, set(), REPORT, set()),
        "a watch that repairs": (DRIFTED, set(), REPAIR, {"a", "b"}),
        "what is due, with no watch": (DRIFTED, {"a"}, None, {"a"}),
        "what is due, with a watch that only reports": (DRIFTED, {"a"}, REPORT, {"a"}),
        "what is due but unchanged": ([step("a", "none")], {"a"}, REPAIR, set()),
        "what is due but not in the plan": ([], {"a"}, REPAIR, set()),
        **{
            f"never `{action}`": ([step("a", action)], {"a"}, REPAIR, set())
            for action in ("replace", "delete", "adopt", "wait", "unknown")
        },
        "what needs approval is left, even if due": (
            [step("a", "update", needs_consent=True), step("b", "update")],
            {"a"},
            REPAIR,
            {"b"},
        ),
        "an error in any step stops all": (
            [*DRIFTED, step("c", "unknown", error=DENIED)],
            {"a"},
            REPAIR,
            set(),
        ),
    },
)
def test_a_timer_applies_only_what_needs_no_approval(steps, due, watch, applied):
    assert repairs(Plan(stack="s", steps=steps), due, watch) == applied


@table(
    "expires, steps, expired",
    {
        "past": (NOW - 1, [step("a", "delete")], True),
        "now": (NOW, [step("a", "delete")], True),
        "extended": (NOW + 1, [step("a", "delete")], False),
        "extended, with nothing created yet": (NOW + 1, [], False),
        "the ttl was dropped": (None, [step("a", "delete")], False),
        "no expiry could be read": (None, [step("a", "unknown", error=DENIED)], False),
        "nothing is left": (None, [], True),
    },
)
def test_a_stack_expires_by_its_labels(expires, steps, expired):
    planned = PlanResult(plan=Plan(stack="s", steps=steps), expires=expires)

    assert has_expired(planned, NOW) is expired
