"""Checks and converts documents by botocore's models of the services.

boto3 leaves enums, patterns and maximums to the server, so this is where they are enforced.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import regex
from botocore.loaders import Loader
from botocore.model import ListShape, MapShape, ServiceModel, Shape, StringShape, StructureShape

from moorage.sim.aws.errors import invalid
from moorage.sim.wire import Json

_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "structure": (dict,),
    "map": (dict,),
    "list": (list,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "long": (int,),
    "float": (int, float),
    "double": (int, float),
    "timestamp": (int, float),
}


@cache
def service_model(service: str) -> ServiceModel:
    return ServiceModel(Loader().load_service_model(service, "service-2"), service)


def check(shape: Shape, params: Any) -> None:
    """Refuses a request that breaks its model, listing every violation as AWS does."""
    if found := list(_violations(shape, params, "")):
        plural = "s" if len(found) > 1 else ""
        raise invalid(f"{len(found)} validation error{plural} detected: {'; '.join(found)}")


def violation(value: object, path: str, rule: str) -> str:
    shown = "null" if value is None else f"'{value}'"
    return f"Value {shown} at '{path}' failed to satisfy constraint: Member must {rule}"


def project(shape: Shape, value: Any, scalar: Callable[[Shape, Any], Any]) -> Any:
    """The part of `value` that `shape` has room for, with each scalar converted."""
    if isinstance(shape, StructureShape):
        return {
            name: project(member, value[name], scalar)
            for name, member in shape.members.items()
            if value.get(name) is not None
        }
    if isinstance(shape, ListShape):
        return [project(shape.member, item, scalar) for item in value]
    if isinstance(shape, MapShape):
        return {key: project(shape.value, item, scalar) for key, item in value.items()}
    return scalar(shape, value)


def _violations(shape: Shape, value: Any, path: str) -> Iterator[str]:
    if type(value) not in _PYTHON_TYPES.get(shape.type_name, (type(value),)):
        yield violation(value, path, f"be of type {shape.type_name}")
        return
    yield from (violation(value, path, rule) for rule in _broken_rules(shape, value))
    if isinstance(shape, StructureShape):
        yield from _member_violations(shape, value, path)
    elif isinstance(shape, ListShape):
        for number, item in enumerate(value, 1):
            yield from _violations(shape.member, item, f"{path}.{number}.member")
    elif isinstance(shape, MapShape):
        for key, item in value.items():
            yield from _violations(shape.key, key, path)
            yield from _violations(shape.value, item, f"{path}.{key}")


def _member_violations(shape: StructureShape, value: Json, path: str) -> Iterator[str]:
    for name in dict.fromkeys([*shape.required_members, *value]):
        place = f"{path}.{name[:1].lower()}{name[1:]}".lstrip(".")
        member = value.get(name)
        if name not in shape.members:
            yield violation(member, place, f"be a member of {shape.name}")
        elif member is not None:
            yield from _violations(shape.members[name], member, place)
        elif name in shape.required_members:
            yield violation(None, place, "not be null")


def _broken_rules(shape: Shape, value: Any) -> Iterator[str]:
    limits = shape.metadata
    measure, size = ("length", len(value)) if hasattr(value, "__len__") else ("value", value)
    if "min" in limits and size < limits["min"]:
        yield f"have {measure} greater than or equal to {limits['min']}"
    if "max" in limits and size > limits["max"]:
        yield f"have {measure} less than or equal to {limits['max']}"
    if isinstance(shape, StringShape) and shape.enum and value not in shape.enum:
        yield f"satisfy enum value set: [{', '.join(shape.enum)}]"
    if "pattern" in limits and not _compile(limits["pattern"]).fullmatch(value):
        yield f"satisfy regular expression pattern: {limits['pattern']}"


@cache
def _compile(java_pattern: str) -> regex.Pattern[str]:
    # Java spells characters beyond U+FFFF as surrogate pairs, and its classes are ASCII.
    pattern = java_pattern.replace(r"\uD800\uDC00-\uDBFF\uDFFF", r"\U00010000-\U0010FFFF")
    return regex.compile(pattern.replace(r"\p{Print}", "[ -~]"))
