"""Whether a live pool is still one that the stack file asks for, and what is left to change."""

import time
from collections.abc import Iterator

from moorage.activities.gcp.base import identity_changes, project_of, replacement
from moorage.activities.gcp.candidates import Choice, candidate_of, choices_at, zones_of
from moorage.activities.gcp.documents import dig
from moorage.activities.gcp.edits import Edit
from moorage.activities.gcp.pool_body import DRIVER_FIELD, DRIVERS, pool_api, pool_body
from moorage.activities.gcp.pool_edits import MACHINE_FIELDS, labels_request, pool_edits
from moorage.activities.kind import Wanted
from moorage.contracts.base import Json
from moorage.contracts.things import MARK_PREFIX, Change, Handle
from moorage.spec.kinds.gke_node_pool import NodePool

_HELD_SINCE = f"{MARK_PREFIX}held-since"


def wanted_cluster(wanted: Wanted[NodePool]) -> dict[str, str] | None:
    """As a pool's `Handle.where`. None while the place of the stack's own is undecided."""
    written = wanted.spec.cluster
    cluster = (wanted.parent or {}) if isinstance(written, str) else written.model_dump()
    known = cluster.get("name") and cluster.get("location")
    return inside(project_of(wanted), cluster) if known else None


def inside(project: str, cluster: Json) -> dict[str, str]:
    return {"project": project, "location": cluster["location"], "cluster": cluster["name"]}


def hold_ends(pool: Json, spec: NodePool) -> float | None:
    """None if no hold has been started, or it is over."""
    since = dig(pool, "config.labels", {}).get(_HELD_SINCE, "")
    end = int(since) + spec.hold if spec.hold and spec.autoscaling and since.isdigit() else 0
    return end if end > time.time() else None


def edits(handle: Handle, pool: Json, target: int, wanted: Wanted[NodePool]) -> Iterator[Edit]:
    spec = wanted.spec
    yield Edit.replacing(identity_changes(handle, wanted))
    if where := wanted_cluster(wanted):
        before, after = (f"{each['location']}/{each['cluster']}" for each in (handle.where, where))
        yield Edit.replacing(replacement("cluster", before, after))
    choice = _choice_of(pool, wanted)
    if choice is None:
        written = [each.model_dump(exclude_defaults=True) for each in spec.candidates]
        asked = wanted.candidate or written
        yield Edit.replacing(replacement("candidates", candidate_of(pool), asked))
        return
    labels = dig(pool, "config.labels", {})
    hold_is_due = bool(spec.hold and spec.autoscaling) and _HELD_SINCE not in labels
    if hold_is_due:
        request = labels_request(pool, labels | {_HELD_SINCE: str(round(time.time()))})
        yield Edit([Change(field="hold", after=f"{spec.hold:g}s")], "update_node_pool", request)
    body = pool_body(spec, choice, held=hold_is_due or hold_ends(pool, spec) is not None)
    yield Edit.replacing(_hardware_changes(pool["config"], body["config"]))
    yield from pool_edits(pool, body, pool_api(spec, choice), spec.size, target)


def _choice_of(pool: Json, wanted: Wanted[NodePool]) -> Choice | None:
    """Candidates are compared as they would be sent, since `api` can alter what they make."""
    live = candidate_of(pool)
    fitting = []
    for choice in choices_at(wanted.spec, zones_of(live)):
        made = candidate_of(pool_body(wanted.spec, choice, held=False))
        # A GPU with no `machine` is content with any that holds it.
        free = (
            {"variant", "machine"}
            if made.get("gpu") and not choice.written.machine
            else {"variant"}
        )
        same = all(made.get(name) == live.get(name) for name in {*made, *live} - free)
        if same and wanted.candidate in (None, choice.candidate, live):
            fitting.append(choice)
    return min(fitting, key=lambda each: each.variant != live.get("variant", 0), default=None)


def _hardware_changes(live: Json, asked: Json) -> Iterator[Change]:
    """GKE could make these by recreating nodes, but would first give up the GPUs that it has."""
    for name in ("diskSizeGb", "diskType"):
        yield from replacement(MACHINE_FIELDS[name], live.get(name), asked.get(name))
    words = {name: word for word, name in DRIVERS.items()}
    pairs = zip(live.get("accelerators", []), asked.get("accelerators", []), strict=False)
    for had, gpus in pairs:
        before, after = (words.get(dig(each, DRIVER_FIELD), "default") for each in (had, gpus))
        yield from replacement("driver", before, after)
