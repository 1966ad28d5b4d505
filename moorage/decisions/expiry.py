"""When a stack expires, going by its resources' own labels."""

from collections.abc import Sequence

from moorage.model.errors import ErrorInfo, error_info
from moorage.model.resource import ResourceRef


def expiry(refs: Sequence[ResourceRef]) -> float | None:
    """The latest that any of them gives."""
    return max(
        (h.ownership.expires for h in refs if h.ownership and h.ownership.expires), default=None
    )


def disagreement(refs: Sequence[ResourceRef], now: float) -> ErrorInfo | None:
    """Why a stack is kept whole although some of it has expired.

    An `up` that removes the `ttl` rewrites the labels one by one, and may not have finished.
    """
    expires = expiry(refs)
    lasting = [ref for ref in refs if ref.ownership and not ref.ownership.expires]
    if expires is None or expires > now or not lasting:
        return None
    return error_info(
        "conflict",
        f"`{lasting[0].name}` has no expiry, although other resources of its stack have expired",
        "Run `moorage up` to give them all the same, or `moorage down` to delete them.",
    )
