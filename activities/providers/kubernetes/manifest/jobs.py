"""Jobs that Kubernetes deletes once they finish.

A Job that has gone does not say whether it succeeded. So its TTL is held back until it has been
seen complete, and the inventory notes that before the TTL is applied.
"""

from moorage.activities.providers.kubernetes.objects import ObjectRef, holds
from moorage.model.base import Json, digest

_TTL = "ttlSecondsAfterFinished"


def expires(obj: ObjectRef, body: Json) -> bool:
    spec = body.get("spec")
    is_job = (obj.group, obj.kind) == ("batch", "Job")
    return is_job and isinstance(spec, dict) and type(spec.get(_TTL)) is int and spec[_TTL] >= 0


def work_digest(body: Json) -> str:
    """Another TTL is no reason to run a Job again."""
    return digest(body | {"spec": body["spec"] | {_TTL: None}})


def hold_back_ttl(request: Json, live: Json | None) -> None:
    if live is None or not (holds(live, "Complete") or _TTL in live["spec"]):
        del request["spec"][_TTL]
