"""Classifies AWS's errors. No other module does.

An unambiguous code decides the class. Most codes are ambiguous, so phrases in the message are tried
next, and then the code's usual meaning.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions as sdk

from moorage.activities.providers.aws.incurable import incurable_cause
from moorage.model.errors import (
    CAPACITY_ERRORS,
    CloudError,
    ErrorClass,
    ErrorInfo,
    NoCredentials,
    Unanswered,
    error_info,
)

NO_CREDENTIALS = "no AWS credentials were found"
SIGN_IN = "sign in with `aws sso login`, or set AWS_PROFILE or AWS_ACCESS_KEY_ID"

_Table = list[tuple[ErrorClass, str]]

_BAD_CREDENTIALS = (
    "ExpiredToken|InvalidClientTokenId|UnrecognizedClient|InvalidSignature|SignatureDoesNotMatch"
    "|IncompleteSignature|MissingAuthenticationToken|AuthFailure"
)
_ROLE_NOT_ASSUMABLE = (
    r"(could not|cannot|unable to) (be assumed|assume (\S+ ){0,3}role)"
    r"|execution role (ARN )?\S+ is invalid"
)
_GROUP_PARTS = r"Invalid(Group|Permission|PlacementGroup|LaunchTemplate\w+)"
_CERTAIN_CODES: _Table = [
    (
        "throttled",
        r"\w*Throttl\w*|TooManyRequests|\w*(Request|Rate)LimitExceeded|SlowDown",
    ),
    (
        "denied",
        rf"AccessDenied|Unauthorized\w*|NotAuthorized|Forbidden|OptInRequired|{_BAD_CREDENTIALS}",
    ),
    ("conflict", rf"{_GROUP_PARTS}\.InUse"),
    ("already_exists", rf"{_GROUP_PARTS}\.(Duplicate|AlreadyExists)"),
    ("not_found", rf"{_GROUP_PARTS}\.((Version)?NotFound|Unknown)"),
    ("not_found", r"InvalidCapacityReservationId\.(NotFound|Malformed)"),
    ("quota", r"\w*LimitExceeded|\w*(Quota|Count)Exceeded|InsufficientFreeAddresses\w*"),
    ("stockout", r"Insufficient\w*Capacity|UnfulfillableCapacity|\w*CapacityExceeded"),
    ("not_offered", r"UnsupportedAvailabilityZone|Ec2InstanceTypeDoesNotExist"),
    ("conflict", r"Concurrent\w+|ResourceContention|ScalingActivityInProgress|DeleteConflict"),
    ("already_exists", r"\w*AlreadyExists"),
    ("not_found", r"(Resource|Object)NotFound|NoSuchEntity"),
    ("conflict", r"DependencyViolation|InvalidIPAddress\.InUse|IdempotentParameterMismatch"),
    ("already_exists", r"InvalidSubnet\.Conflict|Resource\.AlreadyAssociated"),
    (
        "not_found",
        r"Invalid(Vpc|Subnet|RouteTable|\w*Gateway|Allocation|Association|\w*Interface)ID\.NotFound"
        r"|InvalidGroup\.NotFound|(NatGateway|LoadBalancer)NotFound|Gateway\.NotAttached",
    ),
    ("transient", r"ServiceUnavailable|RequestTimeout|ClusterUnreachable"),
]
_PHRASES: _Table = [
    # These two messages end in a name, which could match a later phrase by accident.
    ("not_found", r"^(could not|cannot|unable to) find (the )?(endpoint|model(?! data| archive))"),
    ("already_exists", r"^cannot create already exist|^\S+ already exists"),
    # EKS words a failed look-up of its service-linked role with "already exists".
    ("denied", r"missing permissions?|failed to validate if SLR"),
    # This refusal lists the issues that would be allowed, and one of them reads as a quota.
    ("invalid", r"health has issues other than"),
    ("throttled", r"rate exceeded|throttl|too many requests|(request|rate) ?limit ?exceeded"),
    ("invalid", r"failed to satisfy constraint|must be deregistered|only one \w+ policy"),
    ("invalid", r"(update|modify) (a )?failed endpoint"),
    ("not_ready", _ROLE_NOT_ASSUMABLE),
    ("denied", r"not authorized|access ?denied|explicit deny|permission denied"),
    ("denied", r"(could not|cannot|unable to) (access|assume)|not have .{0,30}permission"),
    (
        "quota",
        r"(limit|count) ?exceeded|(service|vcpu|instance|account(-level)?) limit|\bquotas?\b"
        r"|InsufficientFreeAddresses",
    ),
    (
        "stockout",
        r"insufficient ?(\S+ ?){0,2}capacity|unfulfillable ?capacity|capacity ?error"
        r"|ReservationCapacityExceeded|(not have|no|not) (sufficient|enough) (\S+ ){0,3}capacity"
        r"|no (\S+ ){0,2}capacity|out of capacity|capacity.{0,16}(not |un)available"
        r"|unable to provision .{0,30}capacity",
    ),
    (
        "not_offered",
        r"(not |un)(supported|available|offered) in .{0,30}(zone|region)"
        r"|unable to locate .{0,30}availability zone",
    ),
    ("invalid", r"health check|failed to (download|extract|pull|join|start)|image size"),
    ("invalid", r"(image|model data|container|subnet|security group)\b.*(not exist|not found)"),
    ("invalid", r"(could not|cannot|unable to) find (the )?model (data|archive)"),
    ("already_exists", r"already exist|already has an internet gateway"),
    ("not_ready", r"(should|must) be (in )?\W?(inservice|active)|not (in )?\W?(inservice|active)"),
    ("conflict", r"in[-_ ]progress|pending update|node ?groups attached|being (updated|deleted)"),
    ("conflict", r"with inference components? associated"),
    (
        "not_found",
        r"(could not|cannot|unable to) find (the )?(endpoint|model|inference)"
        r"|^(the )?(endpoint|model)\b.{0,40}(not found|does not exist)"
        r"|no (scalable target|scaling policy|scheduled action) .*(found|registered)",
    ),
    ("transient", r"request to service failed|(try again|retry) later|temporarily unavailable"),
]
_USUAL_CODES: _Table = [
    ("not_found", r"NotFound|NoSuch\w+"),
    ("conflict", r"ResourceInUse|Conflict"),
    ("denied", r"FailedResourceAccess"),
    ("not_offered", r"Unsupported"),
    (
        "invalid",
        r"Validation|Invalid\w*|\w+Invalid|Malformed\w*|Missing\w+|BadRequest|Client|TooManyTags"
        r"|Serialization|NodeCreationFailure|Ec2\w+|Iam\w+NotFound|AmiIdNotFound",
    ),
]
_STATUSES: dict[int | None, ErrorClass] = {
    401: "denied",
    403: "denied",
    408: "transient",
    409: "conflict",
    429: "throttled",
    502: "transient",
    503: "transient",
    504: "transient",
}
_NAMES = re.compile(r"""\b(arn:|s3://|https?://)\S+|"[^"\s]*"|(?<=variant )\S+""")
"""User-chosen names are removed from a message, so that they cannot match a phrase."""


def classify(
    message: str, *, code: str | None = None, status: int | None = None, call: str = ""
) -> ErrorInfo:
    """Classify an error reply, a FailureReason, a health issue or a scaling activity.

    `call` is spelt as in IAM: `sagemaker:CreateEndpoint`.
    """
    bare_code = re.sub(r"(Exception|Error|Fault)$", "", code or "")
    class_ = _class_of(message, bare_code, status)
    may_be_incurable = status is None and class_ not in CAPACITY_ERRORS
    if may_be_incurable and (cause := incurable_cause(_NAMES.sub("_", message))):
        return error_info(cause.class_, message, cause.advice)
    if class_ == "already_exists" and call.startswith("eks:") and bare_code != "ResourceInUse":
        class_ = "invalid"  # What exists is not what was to be made, so nothing will show.
    if call == "ec2:ReleaseAddress" and code == "AuthFailure" and "resource" in message:
        # EC2 answers so for an address that is associated. IAM's refusal has another code.
        class_, message = "conflict", f"the address is still in use: {message}"
    if class_ == "not_found" and ":Put" in call:
        class_ = "not_ready"  # Its parent may be too new to be visible.
    message = message or code or f"HTTP {status}"
    return error_info(class_, message, _advice(class_, message, code or "", call))


def classify_launch(message: str) -> ErrorInfo:
    """Classify a failed launch. Auto Scaling tries again, so only a known cause is final."""
    error = classify(message)
    if error.is_capacity_error or incurable_cause(_NAMES.sub("_", message)):
        return error
    return error_info("internal", message or "Auto Scaling gives no reason")


def may_be_about_a_role(error: ErrorInfo) -> bool:
    """Whether a refusal blames the role that was handed to AWS, rather than the caller."""
    words = _NAMES.sub("_", error.message).lower()
    blames_role = re.search("role|model data", words) and "not authorized to perform" not in words
    return error.class_ in ("denied", "invalid", "not_found") and bool(blames_role)


def names_an_absent_part(error: ErrorInfo) -> bool:
    """Whether it says that a launch template, or a group that one names, does not exist."""
    part, absent = (
        r"launch ?template|(security|placement) group",
        r"not (be )?(exist|found)|unknown",
    )
    return bool(re.search(rf"({part}).*({absent})", error.message, re.IGNORECASE))


@contextmanager
def classified(call: str) -> Iterator[None]:
    """Turn whatever the SDK raises into `CloudError`."""
    try:
        yield
    except sdk.ClientError as error:
        said = error.response.get("Error", {})
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        found = classify(said.get("Message") or "", code=said.get("Code"), status=status, call=call)
        raise CloudError(found.class_, found.message, found.advice) from error
    except (sdk.ConnectionError, sdk.HTTPClientError, sdk.IncompleteReadError) as error:
        raise Unanswered(str(error)) from error
    except sdk.NoCredentialsError as error:
        raise NoCredentials(NO_CREDENTIALS, SIGN_IN) from error
    except (sdk.ParamValidationError, sdk.InvalidRegionError) as error:
        raise CloudError("invalid", " ".join(str(error).split())) from error
    except sdk.BotoCoreError as error:
        if re.search("Credential|Token|SSO|Profile|Login|Config", type(error).__name__):
            raise CloudError("denied", str(error), SIGN_IN) from error
        raise CloudError("internal", str(error)) from error
    except CloudError:
        raise
    except Exception as error:  # The SDK's parsers raise anything on a garbled reply.
        raise CloudError("internal", f"{call}: {error!r}") from error


@contextmanager
def accepting(*classes: ErrorClass) -> Iterator[None]:
    try:
        yield
    except CloudError as error:
        if error.info.class_ not in classes:
            raise


def _class_of(message: str, code: str, status: int | None) -> ErrorClass:
    if certain := _by_code(_CERTAIN_CODES, code):
        return certain
    if status is not None and (status >= 500 or status == 429):
        return _STATUSES.get(status, "internal")
    if code == "InternalFailure" and status is None:
        return "transient"  # As a health issue it is EKS's word for "try again".
    words = _NAMES.sub("_", message)
    for class_, phrase in _PHRASES:
        if re.search(phrase, words, re.IGNORECASE):
            return class_
    return _by_code(_USUAL_CODES, code) or _STATUSES.get(status, "internal")


def _by_code(table: _Table, code: str) -> ErrorClass | None:
    return next((class_ for class_, codes in table if re.fullmatch(codes, code)), None)


def _advice(class_: ErrorClass, message: str, code: str, call: str) -> str | None:
    if class_ == "quota":
        if named := re.search(r"'([^']+ usage)'", message):
            return raise_quota(named[1])
        family = "EC2 vCPU quota for this family" if "vcpu" in message.lower() else "limit"
        return f"raise the {family} in Service Quotas"
    if class_ == "not_ready" and re.search(_ROLE_NOT_ASSUMABLE, message, re.IGNORECASE):
        service = call.partition(":")[0]
        principal = f"{service}.amazonaws.com" if service else "the service"
        return f"check that the role exists, and that its trust policy lets {principal} assume it"
    if class_ != "denied":
        return None
    if re.match(_BAD_CREDENTIALS, code):
        return SIGN_IN
    if "model data" in message:
        return "let the model's role read the data, and check its path and its bucket's region"
    if "validate if SLR" in message:
        return "grant iam:GetRole on EKS's service-linked roles, with and without their path"
    named = re.search(r"(?:perform:?|missing permissions? for) \W?([\w-]+:\w+)", message)
    action = named[1] if named else call
    if action and "explicit deny" in message:
        return f"lift the policy that denies {action}"
    return f"grant {action}" if action else None


def raise_quota(name: str, detail: str = "") -> str:
    return f"raise the SageMaker quota `{name}`{detail} in Service Quotas"
