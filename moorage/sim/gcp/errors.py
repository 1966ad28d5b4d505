"""Google's error bodies. Compute Engine has an older shape than the other services."""

from moorage.sim.wire import Json, Refusal, Reply

STATUS_BY_HTTP = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ALREADY_EXISTS",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
COMPUTE_REASONS = {400: "invalid", 401: "required", 403: "forbidden", 404: "notFound"}


class Explained(Refusal):
    """A refusal with a machine-readable reason."""

    def __init__(self, status: int, code: str | None, message: str, reason: str) -> None:
        super().__init__(status, code, message)
        self.reason = reason


def invalid(message: str) -> Refusal:
    return Refusal(400, "INVALID_ARGUMENT", message)


def failed_precondition(message: str) -> Refusal:
    return Refusal(400, "FAILED_PRECONDITION", message)


def not_found(message: str) -> Refusal:
    return Refusal(404, "NOT_FOUND", message)


def missing_from_compute(path: str) -> Refusal:
    return Refusal(404, None, f"The resource '{path}' was not found")


def unauthenticated() -> Refusal:
    message = "Request is missing required authentication credential."
    return Explained(401, "UNAUTHENTICATED", message, "CREDENTIALS_MISSING")


def rate_limited(service: str, write: bool) -> Refusal:
    metric = "Write requests" if write else "Read requests"
    message = (
        f"Quota exceeded for quota metric '{metric}' and limit '{metric} per minute per region' "
        f"of service '{service}.googleapis.com' for consumer 'project_number:123456789012'."
    )
    if service == "compute":
        return Explained(403, None, message, "rateLimitExceeded")
    return Explained(429, "RESOURCE_EXHAUSTED", message, "RATE_LIMIT_EXCEEDED")


def error_reply(service: str, refusal: Refusal) -> Reply:
    error: Json = {"code": refusal.status, "message": refusal.message}
    reason = refusal.reason if isinstance(refusal, Explained) else None
    status = refusal.code
    if service == "compute":
        reason = reason or COMPUTE_REASONS.get(refusal.status, "backendError")
        error["errors"] = _older_shape(refusal, reason)
    else:
        status = status or STATUS_BY_HTTP.get(refusal.status)
        if status == "FAILED_PRECONDITION":  # Terraform waits for a busy cluster only on this.
            error["errors"] = _older_shape(refusal, "failedPrecondition")
        if reason:
            kind = "type.googleapis.com/google.rpc.ErrorInfo"
            error["details"] = [{"@type": kind, "reason": reason, "domain": "googleapis.com"}]
    if status:
        error["status"] = status
    return Reply.json({"error": error}, refusal.status)


def _older_shape(refusal: Refusal, reason: str) -> list[Json]:
    return [{"message": refusal.message, "domain": "global", "reason": reason}]
