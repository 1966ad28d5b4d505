from moorage.decisions.action import decide
from moorage.model.action import Action
from moorage.model.errors import error_info
from moorage.model.location import Location
from moorage.model.resource import Change, Observation, ResourceRef
from tests.support.tables import table

LABEL = Change(field="labels.team")
SHRINK = Change(field="nodes", before=2, after=1, effect="disruptive")
DISK = Change(field="disk", effect="replace")
IMAGE = Change(field="image", effect="replace")


def observed(phase, *changes, error=None):
    ref = ResourceRef(kind="gke.node_pool", name="gpus", location=Location())
    return Observation(ref=ref, phase=phase, changes=list(changes), error=error)


@table(
    "current, given, verb",
    {
        "absent": (None, {}, "create"),
        "absent, with --replace": (None, {"requested": True}, "create"),
        "absent, in a new parent": (None, {"new_parent": "main", "name_taken": True}, "create"),
        "ready": (observed("ready"), {}, "keep"),
        "pending": (observed("pending"), {}, "keep"),
        "pending and short": (observed("pending", error=error_info("stockout", "no")), {}, "keep"),
        "ready after a rollback": (observed("ready", error=error_info("quota", "no")), {}, "keep"),
        "an exact name": (observed("ready"), {"name_taken": True, "redeploys": True}, "keep"),
        "a harmless change": (observed("ready", LABEL), {}, "update"),
        "a disruptive change": (observed("ready", SHRINK), {}, "update"),
        "a change while pending": (observed("pending", LABEL), {}, "update"),
    },
)
def test_nothing_is_replaced_without_a_reason(current, given, verb):
    assert decide(current, **given) == Action(verb=verb, strategy=None, reason="")


@table(
    "current, given, reason",
    {
        "failed": (observed("failed"), {}, "it has failed"),
        "failed, with the cloud's words": (
            observed("failed", error=error_info("internal", "no driver")),
            {},
            "it has failed: no driver",
        ),
        "a fixed field": (observed("ready", DISK), {}, "a change of disk needs a new one"),
        "only the fixed fields are named": (
            observed("ready", DISK, LABEL, SHRINK, IMAGE),
            {},
            "a change of disk, image needs a new one",
        ),
        "a new parent": (observed("ready"), {"new_parent": "main"}, "`main` is being made anew"),
        "--replace": (observed("ready"), {"requested": True}, "--replace asked for it"),
        "a failure comes before all else": (
            observed("failed", DISK),
            {"new_parent": "main", "requested": True},
            "it has failed",
        ),
        "a fixed field comes before a new parent": (
            observed("ready", DISK),
            {"new_parent": "main", "requested": True},
            "a change of disk needs a new one",
        ),
        "a new parent comes before --replace": (
            observed("ready"),
            {"new_parent": "main", "requested": True},
            "`main` is being made anew",
        ),
        "--replace comes before an update": (
            observed("ready", LABEL),
            {"requested": True},
            "--replace asked for it",
        ),
    },
)
def test_a_replacement_gives_its_most_compelling_reason(current, given, reason):
    action = decide(current, **given)

    assert (action.verb, action.reason) == ("replace", reason)


@table(
    "phase, name_taken, redeploys, strategy",
    {
        "a new name": ("ready", False, False, "create_first"),
        "a new name, though it could redeploy": ("ready", False, True, "create_first"),
        "a new name for one that failed": ("failed", False, True, "create_first"),
        "the same name": ("ready", True, False, "delete_first"),
        "the same name, and it can redeploy": ("ready", True, True, "in_place"),
        "the same name, but it has failed": ("failed", True, True, "delete_first"),
    },
)
def test_the_old_one_goes_first_only_if_there_is_no_other_way(
    phase, name_taken, redeploys, strategy
):
    action = decide(observed(phase), requested=True, name_taken=name_taken, redeploys=redeploys)

    assert (action.verb, action.strategy) == ("replace", strategy)
