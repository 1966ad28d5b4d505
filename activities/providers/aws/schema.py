"""Validates `api:` blocks against the AWS SDK's schema. It needs no credentials."""

import re
from collections.abc import Collection, Iterator
from datetime import date
from difflib import get_close_matches
from functools import cache
from typing import Any

from botocore.model import ServiceModel
from botocore.utils import parse_timestamp

from moorage.activities.providers.aws.models import LOADER
from moorage.model.base import Json
from moorage.model.references import REFERENCE
from moorage.stackfile.problems import Path, Problem
from moorage.stackfile.suggestions import choose_from

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "structure": ((dict,), "a mapping"),
    "map": ((dict,), "a mapping"),
    "list": ((list,), "a list"),
    "string": ((str,), "text"),
    "boolean": ((bool,), "true or false"),
    "integer": ((int,), "a whole number"),
    "long": ((int,), "a whole number"),
    "float": ((int, float), "a number"),
    "double": ((int, float), "a number"),
}
_BEGUN_BY_MOORAGE = re.compile(
    "S3ModelDataSource|(BlueGreen|Rolling)UpdatePolicy|TrafficRoutingConfig|CapacitySize"
    "|TargetTrackingScalingPolicyConfiguration|PredefinedMetricSpecification"
    "|InferenceComponentComputeResourceRequirements"
)
"""Structures whose required fields may come from modelled ones."""


@cache
def shape(service: str, name: str) -> Any:
    return ServiceModel(LOADER.load_service_model(service, "service-2")).shape_for(name)


def api_problems(
    path: Path, api: Json, service: str, name: str, reserved: Collection[str] = ()
) -> Iterator[Problem]:
    """Check the `api:` block of what is at `path`. `reserved` fields are moorage's to set."""
    for field, value in api.items():
        if field in reserved:
            yield Problem((*path, "api", field), "is set by moorage", "use the stack file's fields")
        else:
            yield from _member_problems((*path, "api"), field, value, shape(service, name))


def value_problems(path: Path, value: Any, expected: Any) -> Iterator[Problem]:
    if expected.type_name == "timestamp":
        yield from _time_problems(path, value)
        return
    types, noun = _TYPES.get(expected.type_name, ((type(value),), ""))
    fits = isinstance(value, types) and isinstance(value, bool) == (bool in types)
    if not fits:
        quote = noun == "text" and isinstance(value, int | float)
        yield Problem(path, f"must be {noun}", "put it in quotes" if quote else None)
    elif expected.type_name == "structure":
        yield from _structure_problems(path, value, expected)
    elif expected.type_name == "map":
        for key, item in value.items():
            yield from value_problems((*path, key), item, expected.value)
    elif expected.type_name == "list":
        for index, item in enumerate(value):
            yield from value_problems((*path, index), item, expected.member)
    elif isinstance(value, str):
        yield from _text_problems(path, value, expected)
    elif value < (least := expected.metadata.get("min", value)):
        yield Problem(path, f"must be at least {least}")
    elif value > (most := expected.metadata.get("max", value)):
        yield Problem(path, f"must be at most {most}")


def _structure_problems(path: Path, value: Json, expected: Any) -> Iterator[Problem]:
    if expected.is_document_type:
        return
    unknown = [str(field) for field in value if field not in expected.members]
    for field, item in value.items():
        yield from _member_problems(path, field, item, expected)
    if not unknown and not _BEGUN_BY_MOORAGE.fullmatch(expected.name):
        for field in expected.required_members:
            if field not in value:
                yield Problem(path, f"needs `{field}`")


def _member_problems(path: Path, field: str, value: Any, parent: Any) -> Iterator[Problem]:
    if field in parent.members:
        yield from value_problems((*path, field), value, parent.members[field])
    else:
        name = re.sub("(Input|Request)$", "", parent.name)
        yield Problem(
            (*path, field), f"is not a field of {name}", choose_from(str(field), parent.members)
        )


def _text_problems(path: Path, text: str, expected: Any) -> Iterator[Problem]:
    if not expected.enum or text in expected.enum or REFERENCE.search(text):
        return
    if not expected.name.endswith("InstanceType"):
        yield Problem(
            path, f"`{text}` is not a valid {expected.name}", choose_from(text, expected.enum)
        )
    elif near := _near_miss(text, expected.enum):
        yield Problem(path, f"`{text}` is not an instance type", f"did you mean `{near}`?")
    else:
        message = f"the AWS SDK does not know the instance type `{text}`"
        yield Problem(path, message, "it will be tried as written", "warning")


def _time_problems(path: Path, value: Any) -> Iterator[Problem]:
    try:
        parse_timestamp(str(value) if isinstance(value, date) else value)
    except (ValueError, RuntimeError):
        yield Problem(path, "must be a time", "write one such as 2030-01-31T09:00:00Z")


def _near_miss(instance_type: str, known: list[str]) -> str | None:
    """A likely intended type. An unknown family gets none, as it may be newer than the SDK."""
    family = re.fullmatch(r"(ml\.[a-z]+\d[a-z0-9-]*\.)(medium|large|\d*xlarge)", instance_type)
    if family and not any(each.startswith(family[1]) for each in known):
        return None
    return next(iter(get_close_matches(instance_type.lower(), known, n=1, cutoff=0.8)), None)
