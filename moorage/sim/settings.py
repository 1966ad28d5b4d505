"""What every part of a scenario has in common."""

from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """Refuses unknown keys, and checks what is assigned while the simulator runs."""

    model_config = ConfigDict(extra="forbid", validate_assignment=True)


def covers(pattern: str, place: str) -> bool:
    """Whether a glob names a place, or the region that the place is a zone of."""
    zones = (f"{pattern}-[a-z]", f"{pattern}[a-z]") if pattern[-1:].isdigit() else ()
    return any(fnmatchcase(place, glob) for glob in (pattern, *zones))
