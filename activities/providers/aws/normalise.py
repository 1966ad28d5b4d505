"""Comparing requests with what AWS reads back."""

from collections.abc import Iterator
from typing import Any

from moorage.model.base import Json

_DEFAULTS: Json = {
    "CompressionType": "None",
    "Cooldown": 300,
    "InitialVariantWeight": 1,
    "MetricAggregationType": "Average",
    "Mode": "SingleModel",
    "RepositoryAccessMode": "Platform",
    "RoutingStrategy": "RANDOM",
    "ScaleInCooldown": 300,
    "ScaleOutCooldown": 300,
    "Timezone": "UTC",
}
_FILLED_IN = {"ETag", "ManifestEtag"}
_ON_BY_DEFAULT = {"ActionsEnabled", "EnableCapture"}


def given(**fields: Any) -> Json:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value not in (None, {}, [])}


def whole(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds)


def essence(value: Any) -> Any:
    """The value normalised for comparison: no empty fields or defaults, and sorted dimensions."""
    if isinstance(value, list):
        return [essence(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, dict):
        return value
    fields = {
        name: item if name == "Environment" else essence(item)
        for name, item in value.items()
        if not _is_default(name, item)
    }
    if "Dimensions" in fields:
        fields["Dimensions"] = sorted(fields["Dimensions"], key=lambda each: str(each.get("Name")))
    return given(**fields)


def differences(before: Json, after: Json) -> Iterator[tuple[str, Any, Any]]:
    for field in after | before:
        if before.get(field) != after.get(field):
            yield field, before.get(field), after.get(field)


def _is_default(name: str, value: Any) -> bool:
    if isinstance(value, bool):
        return value == (name in _ON_BY_DEFAULT)
    return name in _FILLED_IN or (name in _DEFAULTS and value == _DEFAULTS[name])
