"""When a stack expires, going by its resources' own labels."""

from collections.abc import Sequence

from moorage.model.errors import Fault, fault
from moorage.model.resource import Handle


def expiry(handles: Sequence[Handle]) -> float | None:
    """The latest that any of them gives."""
    return max((h.mark.expires for h in handles if h.mark and h.mark.expires), default=None)


def disagreement(handles: Sequence[Handle], now: float) -> Fault | None:
    """Why a stack is kept whole although some of it has expired.

    An `up` that removes the `ttl` rewrites the labels one by one, and may not have finished.
    """
    expires = expiry(handles)
    lasting = [handle for handle in handles if handle.mark and not handle.mark.expires]
    if expires is None or expires > now or not lasting:
        return None
    return fault(
        "conflict",
        f"`{lasting[0].name}` has no expiry, although other resources of its stack have expired",
        "Run `moorage up` to give them all the same, or `moorage down` to delete them.",
    )
