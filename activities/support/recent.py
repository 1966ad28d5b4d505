"""A TTL cache for what this worker has just written and the cloud may not show yet."""

import math
from typing import Any

from cachetools import TTLCache


def recent(seconds: float) -> "TTLCache[Any, Any]":
    """An unbounded TTL cache. Losing an entry costs only an extra call or a repeated write."""
    return TTLCache(maxsize=math.inf, ttl=seconds)
