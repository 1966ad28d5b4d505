"""Field types that read what people write."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict

T = TypeVar("T")

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)\s*([dhms])\s*")


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


def _seconds(value: Any) -> Any:
    if isinstance(value, str) and not _DURATION_PART.sub("", value) and value:
        return sum(float(n) * _UNITS[unit] for n, unit in _DURATION_PART.findall(value))
    return value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Duration = Annotated[float, BeforeValidator(_seconds)]
"""Seconds, written as `90s`, `5m` or `2h`."""
Many = Annotated[list[T], BeforeValidator(_listed)]
"""A list, or its only item."""
Text = str
"""Free text, kept as typed even where YAML would read a number or a boolean."""
Api = dict[str, Any]
"""Further fields in the cloud's own spelling."""
