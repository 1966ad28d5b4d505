"""Pages of a listing."""

from collections.abc import Sequence

from moorage.sim.aws.errors import invalid
from moorage.sim.wire import Json


def page(field: str, items: Sequence[object], params: Json, size: int) -> Json:
    """The page that the request's `NextToken` points at, under `field`."""
    token = params.get("NextToken") or "0"
    if not token.isdecimal() or size < 1:
        raise invalid("The pagination token or page size is not valid.")
    start = int(token)
    end = start + size
    return {field: items[start:end], "NextToken": str(end) if end < len(items) else None}
