"""The one place where Google's errors get their class.

Specific codes decide first. Telling phrases come next, because the general codes mislead: quota
arrives as 403, a missing permission as 400. General codes come last, and the rest is `internal`.
"""

import json
import re
from collections.abc import Iterable, Sequence
from http import HTTPStatus
from typing import Any

from google.rpc import code_pb2  # type: ignore[import-untyped]

from moorage.model.base import Json
from moorage.model.errors import (
    CAPACITY_ERRORS,
    RETRYABLE,
    CloudError,
    ErrorClass,
    ErrorInfo,
    error_info,
)
from moorage.stackfile.kinds.gcp.known_names import is_known_place, place_hint

Cause = tuple[str, str]
"""A code, which may be empty, and a message."""

_CODES: dict[ErrorClass, str] = {
    "throttled": r"(USER_)?RATE_LIMIT_EXCEEDED|CONCURRENT_OPERATIONS_\w+|\w+_RATE_EXCEEDED",
    "quota": r"\w*QUOTA_EXCEEDED\w*",
    "stockout": r"(GCE_)?STOCKOUT|\w*RESOURCE_POOL_EXHAUSTED\w*|INSUFFICIENT_CAPACITY",
    "conflict": r"CLUSTER_ALREADY_HAS_OPERATION",
    "not_ready": r"RESOURCE_NOT_READY",
    "invalid": r"IP_SPACE_EXHAUSTED\w*|RESOURCE_IN_USE_BY_ANOTHER_RESOURCE",
    "denied": r"CONDITION_NOT_MET|PERMISSIONS_ERROR|IAM_PERMISSION_DENIED"
    r"|(SERVICE|BILLING)_DISABLED"
    r"|ACCESS_NOT_CONFIGURED|GKE_SERVICE_ACCOUNT_DELETED|CLOUD_KMS_KEY_ERROR",
}
_HARDWARE = r"(accelerator|machine|gpu) ?types?\b"
_RESERVATION_PHRASES: list[tuple[ErrorClass, str]] = [
    ("not_offered", r"(?<!/)\breservation (\S+ )?(was |is |does )?not (found|exist)"),
    ("not_offered", r"/reservations/\S+ was not found|not find the (\w+ )?reservation"),
    ("stockout", r"reservation.* (is insufficient|not have available|no available|fully used)"),
    ("stockout", r"reservation.* not have enough|reservation to be in ready state"),
    ("stockout", r"(?<!/)\breservation (\S+ )?is not (yet )?ready"),
]
_UNMET_CONDITIONS: list[tuple[ErrorClass, str]] = [
    *_RESERVATION_PHRASES,
    ("conflict", r"\bfingerprint\b"),
]
"""Compute Engine gives these the same code as a broken policy."""
_PHRASES: list[tuple[ErrorClass, str]] = [
    ("throttled", r"rate limit|rate exceeded|per (minute|second|\d+ seconds)|too many (op|req)"),
    ("throttled", r"concurrent operations? (quota|limit)|too many concurrent"),
    ("conflict", r"incompatible operation|currently being|operation \S+ is currently"),
    ("conflict", r"(another|other) operation|operation.* in progress|concurrent (policy )?change"),
    ("conflict", r"(etag|fingerprint).*(match|stale|invalid)|(stale|mismatched) (etag|fingerp)"),
    ("invalid", r"\bip (address )?(space|range)|(free|available|enough) ip address"),
    ("denied", r"constraints/|org(anization)? policy|requires? a quota project"),
    ("quota", r"insufficient (\w+ )*quota|quota .*(exceed|exhaust|reached|insufficient)"),
    ("quota", r"(exceed\w*|enough|out of) (\S+ ){0,4}quota|maximum number of .*reached"),
    ("quota", r"reached (\w+ ){0,2}(maximum number|limit) of"),
    ("stockout", r"enough (\w+ )?(resources|capacity)|(insufficient|out of|no available) capacity"),
    ("stockout", r"stock ?out|out of stock|resource pool (is )?exhausted"),
    ("stockout", r"(instance|accelerator|gpu)\S* .*currently unavailable in"),
    ("stockout", r"lack of capacity|\b(no|have) sufficient capacity"),
    ("stockout", r"resource is exhausted.* zone \S+ is (\w+ )?(not |un)available"),
    *_RESERVATION_PHRASES,
    (
        "not_offered",
        rf"{_HARDWARE}.*(not exist|not found|(not |un)(available|supported|offered) in)",
    ),
    ("not_offered", r"not (available|offered|supported) in (the |this )?(zone|region|location)"),
    ("denied", r"not have (\S+ )?(access|permission)|permission.* denied|required .*permission"),
    ("denied", r"not authorized|has not been used in project|billing .*(disabled|not enabled)"),
    ("not_ready", r"not (yet )?ready|principal exists|identity (pool|namespace) does not exist"),
    ("not_ready", r"service ?account .*(not exist|not found)"),
    ("already_exists", r"already exists"),
]
_STATUSES: dict[str, ErrorClass] = {
    "ABORTED": "conflict",
    "ALREADY_EXISTS": "already_exists",
    "DEADLINE_EXCEEDED": "transient",
    "FAILED_PRECONDITION": "invalid",
    "INVALID_ARGUMENT": "invalid",
    "NOT_FOUND": "not_found",
    "OUT_OF_RANGE": "invalid",
    "PERMISSION_DENIED": "denied",
    "UNAUTHENTICATED": "denied",
    "UNAVAILABLE": "transient",
}
_HTTP: dict[int, ErrorClass] = {
    400: "invalid",
    401: "denied",
    403: "denied",
    408: "transient",
    409: "already_exists",
    412: "conflict",
    429: "throttled",
    502: "transient",
    503: "transient",
    504: "transient",
}
_NEXT_CAUSE = re.compile(r"(?:^|\s)\(\d+\) |(?=\[[A-Z_]{4,}\]:)")
_WRAPPER = re.compile(r"not all instances running in igm", re.IGNORECASE)
_NO_CAUSE_GIVEN = re.compile(rf"{_WRAPPER.pattern}.*(current errors:|ing \d+)\W*$", re.IGNORECASE)
_NAME = re.compile(r"\b[a-z0-9]+(?:-[a-z0-9]+)+|(?<=[\"'/])[a-z0-9]+(?=[\"'])")
SIGN_IN = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"


def refusal(http_status: int, body: str) -> CloudError:
    """Classify the reply to a call that was refused."""
    error = _error_in(body)
    if error is None:
        # The reply is from a proxy or a front end, so a 404 says nothing about the resource.
        text = " ".join(re.sub(r"(?s)<(style|script).*?</\1>|<[^>]*>", " ", body).split())[:200]
        vague = http_status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)
        class_ = "internal" if vague else _HTTP.get(http_status, "internal")
        return CloudError(class_, f"HTTP {http_status}: {text or 'an empty reply'}")
    message = str(error.get("message") or f"HTTP {http_status}")
    notes = [*(error.get("errors") or []), *(error.get("details") or [])]
    reasons = [str(note.get("reason", "")) for note in notes if isinstance(note, dict)]
    specific = _most_severe(_classes(message, reasons))
    if http_status == HTTPStatus.NOT_FOUND and specific != "not_offered":
        return CloudError("not_found", message)
    statuses = map(_upper_snake, [str(error.get("status")), *reasons])
    general = next((_STATUSES[status] for status in statuses if status in _STATUSES), None)
    class_ = specific or general or _HTTP.get(http_status, "internal")
    return CloudError(class_, message, _advice(class_, message))


def failure(causes: Sequence[Cause], status: str = "") -> ErrorInfo | None:
    """Classify what went wrong after a call was accepted. None if there are no causes."""
    if not causes:
        return None
    found = [(class_, text) for code, text in causes for class_ in _classes(text, [code])]
    class_ = _most_severe(class_ for class_, _ in found) or _unexplained(causes, status)
    texts = [text for its_class, text in found if its_class == class_] or [t for _, t in causes]
    message = max(texts, key=len) or causes[0][0]
    return error_info(class_, message, _advice(class_, message))


def gke_failure(*reports: Json | None) -> ErrorInfo | None:
    """Why GKE operations, clusters or pools failed, from every field that can tell."""
    causes: list[Cause] = []
    status = ""
    for report in filter(None, reports):
        error = report.get("error", {})
        reported = [
            ("", text) for text in (error.get("message"), report.get("statusMessage")) if text
        ]
        for field in ("conditions", "clusterConditions", "nodepoolConditions"):
            reported += [(c.get("code", ""), c.get("message", "")) for c in report.get(field, [])]
        if error.get("code") in code_pb2.Code.values():
            status = code_pb2.Code.Name(error["code"])
            reported = reported or [(status, "")]
        if reported and report.get("detail"):  # By itself, `detail` is only progress.
            reported.append(("", report["detail"]))
        causes += reported
    return failure(causes, status)


def compute_failure(errors: Iterable[Json]) -> ErrorInfo | None:
    """Classify the errors of a Compute Engine operation or instance."""
    causes = [(error.get("code", ""), error.get("message", "")) for error in errors]
    # Each error is a separate cause, so that a capacity error cannot hide an unexplained one.
    failures = [found for cause in causes if (found := failure([cause], cause[0]))]
    most_severe = _most_severe(each.class_ for each in failures)
    return next((each for each in failures if each.class_ == most_severe), None)


def _error_in(body: str) -> Json | None:
    try:
        error: Any = json.loads(body)["error"]
    except (ValueError, LookupError, TypeError):
        return None
    return error if isinstance(error, dict) else None


def _classes(message: str, codes: Sequence[str]) -> list[ErrorClass]:
    """The class of each cause in a message. A listed cause that is not known is `internal`."""
    coded = [class_ for code in codes if (class_ := _by_code(code, message))]
    lead, *listed = _NEXT_CAUSE.split(message)
    causes = [part for part in listed if part.strip() and not _NO_CAUSE_GIVEN.search(part)]
    if causes:
        return coded + [_by_text(cause) or "internal" for cause in causes]
    class_ = None if coded else _by_text(lead)
    return [class_] if class_ else coded


def _by_code(code: str, text: str) -> ErrorClass | None:
    name = _upper_snake(code)
    if name == "CONDITION_NOT_MET" and (class_ := _by_phrase(text, _UNMET_CONDITIONS)):
        return class_
    return next((class_ for class_, codes in _CODES.items() if re.fullmatch(codes, name)), None)


def _by_text(text: str) -> ErrorClass | None:
    for code in re.findall(r"\b[A-Z]+(?:_[A-Z]+)+\b", text):
        if class_ := _by_code(code, text):
            return class_
    return _by_phrase(text, _PHRASES)


def _by_phrase(text: str, phrases: list[tuple[ErrorClass, str]]) -> ErrorClass | None:
    words = _NAME.sub("x", " ".join(text.split())).lower()  # A pool may be called "stockout".
    return next((class_ for class_, phrase in phrases if re.search(phrase, words)), None)


def _unexplained(causes: Sequence[Cause], status: str) -> ErrorClass:
    general = _STATUSES.get(status)
    # Some stockouts end with missing machines and no error at all.
    if general != "denied" and any(_NO_CAUSE_GIVEN.search(text) for _, text in causes):
        return "stockout"
    wrapped = any(_WRAPPER.search(text) for _, text in causes)
    return "internal" if general is None or (wrapped and general in RETRYABLE) else general


def _most_severe(classes: Iterable[ErrorClass]) -> ErrorClass | None:
    """Any other error outranks a capacity error, and a known class outranks `internal`."""
    return min(
        classes,
        key=lambda c: (c in CAPACITY_ERRORS, c == "stockout", c in RETRYABLE, c == "internal"),
        default=None,
    )


def _upper_snake(code: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", code).upper()


def _advice(class_: ErrorClass, message: str) -> str | None:
    if class_ == "quota":
        metric = re.search(r"[\"']([A-Z][A-Z0-9_]+)[\"']", message)
        return raise_quota(metric[1] if metric else None)
    if class_ == "not_offered" and _by_phrase(message, _RESERVATION_PHRASES):
        return "check the reservation's name, and give its zone in `zones`"
    if class_ == "invalid" and (place := re.search(r'ocation "([\w-]+)" does not exist', message)):
        return None if is_known_place(place[1]) else place_hint(place[1])
    if class_ != "denied":
        return None
    if constraint := re.search(r"constraints/[\w.]*\w", message):
        return f"meet the organization policy {constraint[0]}, or have the project exempted"
    if role := re.search(r"roles/([\w.]*\w)|(\w+\.\w+) role", message):
        return f"grant the caller roles/{role[1] or role[2]}"
    if permission := re.search(r"[\"'`]([a-z]+\.[a-zA-Z]+\.(?!com\b)[a-zA-Z]+)[\"'`]", message):
        return f"grant the caller the permission {permission[1]}"
    if "enable" in message.lower() and (api := re.search(r"\w+\.googleapis\.com", message)):
        return f"run `gcloud services enable {api[0]}`"
    return SIGN_IN if "credential" in message.lower() else None


def names_gpu_quota(error: ErrorInfo) -> bool:
    """Whether a quota error is about GPUs, and not about CPUs, disks or addresses."""
    return "gpu" in error.message.lower()


def raise_quota(metric: str | None) -> str:
    quota = f"the quota {metric}" if metric else "the quota"
    return f"raise {quota} at https://console.cloud.google.com/iam-admin/quotas"
