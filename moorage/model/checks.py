"""What can be known about a stack before anything is created."""

from moorage.model.base import Data, Json
from moorage.model.errors import ErrorInfo


class Finding(Data):
    error: ErrorInfo
    keys: list[str]
    """The resources that it is about."""
    blocks: bool = False
    """They are certain to fail. Anything less is a warning."""

    def __str__(self) -> str:
        return "; ".join(filter(None, [self.error.message, self.error.advice]))


class RefusedRegions(Data):
    errors: dict[str, dict[str, ErrorInfo]] = {}
    """Why a pool could get no GPUs even in an empty account, by region and then by key."""


class StackDiagnosis(Data):
    findings: list[Finding] = []
    unread: list[str] = []
    """Why some checks could not be made."""
    permissions: dict[str, Json] = {}
    """The least that the stack needs, by cloud and in that cloud's own form."""
