"""GKE's operations. DONE covers failure too."""

import re
import uuid
from collections.abc import Callable

from moorage.sim.gcp.context import ProjectContext
from moorage.sim.gcp.conventions import timestamp
from moorage.sim.gcp.errors import Explained, failed_precondition
from moorage.sim.gcp.group import OVER_QUOTA, STOCKOUT
from moorage.sim.rules import Failure
from moorage.sim.wire import Json, Refusal

CONTAINER_URL = "https://container.googleapis.com/v1"
CANONICAL_CODES = {
    "INVALID_ARGUMENT": 3,
    "DEADLINE_EXCEEDED": 4,
    "NOT_FOUND": 5,
    "PERMISSION_DENIED": 7,
    "RESOURCE_EXHAUSTED": 8,
    "FAILED_PRECONDITION": 9,
    "ABORTED": 10,
    "INTERNAL": 13,
    "UNAVAILABLE": 14,
}
CANONICAL_BY_TAG = {STOCKOUT: "UNAVAILABLE", OVER_QUOTA: "RESOURCE_EXHAUSTED"}


def tag_of(failure: Failure) -> str | None:
    """A failure's code if that is no canonical one, else the first [TAG] in its message."""
    if failure.code and failure.code not in CANONICAL_CODES:
        return failure.code
    tagged = re.search(r"\[([A-Z_]+)\]", failure.message)
    return tagged[1] if tagged else None


def condition_of(failure: Failure) -> Json:
    tag = tag_of(failure) or ""
    canonical = failure.code if failure.code in CANONICAL_CODES else CANONICAL_BY_TAG.get(tag)
    code = {"code": tag} if tag in CANONICAL_BY_TAG else {}
    return {**code, "canonicalCode": canonical or "INTERNAL", "message": failure.message}


class Operation:
    def __init__(
        self, project: ProjectContext, kind: str, location: str, cluster: str, pool: str | None
    ) -> None:
        self.kind = kind
        self.pool = pool
        """The pool that the operation locks, or None if it locks the whole cluster."""
        self._cluster = cluster
        self._clock = project.world.clock
        self.name = f"operation-{int(self._clock.now * 1000)}-{uuid.uuid4()}"
        scope = "zones" if location[-2] == "-" else "locations"
        root = f"{CONTAINER_URL}/projects/{project.number}/{scope}/{location}"
        self.body: Json = {
            "name": self.name,
            "zone": location,
            "location": location,
            "operationType": kind,
            "status": "RUNNING",
            "selfLink": f"{root}/operations/{self.name}",
            "targetLink": f"{root}/clusters/{cluster}" + (f"/nodePools/{pool}" if pool else ""),
            "startTime": timestamp(self._clock.now),
        }
        project.gke_operations[self.name] = self.body

    @property
    def done(self) -> bool:
        return "endTime" in self.body

    def finish(self, failure: Failure | None = None) -> None:
        self.body |= {"status": "DONE", "endTime": timestamp(self._clock.now)}
        if failure:
            condition = condition_of(failure)
            code = CANONICAL_CODES[condition["canonicalCode"]]
            self.body |= {
                "error": {"code": code, "message": failure.message},
                "statusMessage": failure.message,
                "detail": failure.message,
                "nodepoolConditions" if self.pool else "clusterConditions": [condition],
            }

    def finish_after(
        self, seconds: float, failure: Failure | None, ended: Callable[[bool], None]
    ) -> Json:
        """Finish after `seconds` and tell `ended` whether it worked. Returns the API's reply."""

        def end() -> None:
            ended(failure is None)
            self.finish(failure)

        self._clock.after(seconds, end)
        return self.body

    def conflict(self, wording: str) -> Refusal:
        if wording == "incompatible":
            message = f"Cluster is running incompatible operation {self.name}."
            return Explained(400, "FAILED_PRECONDITION", message, "CLUSTER_ALREADY_HAS_OPERATION")
        if wording == "busy":
            return failed_precondition(
                "Cluster is currently being created, deleted, updated or repaired "
                "and cannot be updated."
            )
        doing = {"CREATE": "creating", "DELETE": "deleting"}.get(self.kind[:6], "upgrading")
        whose = "a node pool for cluster" if self.pool else "cluster"
        return failed_precondition(
            f"Operation {self.name} is currently {doing} {whose} {self._cluster}. "
            "Please wait and try again once it is done."
        )
