"""What this worker has just written, for as long as the cloud may not show it."""

import math
from typing import Any

from cachetools import TTLCache


def recent(seconds: float) -> "TTLCache[Any, Any]":
    """It only ever saves a call or a wasted write, so losing it is harmless."""
    return TTLCache(maxsize=math.inf, ttl=seconds)
