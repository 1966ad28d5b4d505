"""Default names in the cloud."""

import re

from moorage.model.base import digest


def default_name(stack: str, key: str, *, limit: int, suffix: str = "") -> str:
    """`stack-key[-suffix]` in lower-case letters, digits and hyphens, within `limit`.

    A name that had to be cut or respelled ends in a digest, so that it stays unique.
    """
    tail = f"-{suffix}" if suffix else ""
    plain = f"{stack}-{key}"
    safe = re.sub(r"[^a-z0-9]+", "-", plain).strip("-")
    if safe == plain and len(plain + tail) <= limit:
        return plain + tail
    tail = f"-{digest([stack, key], 4)}{tail}"
    return safe[: limit - len(tail)].rstrip("-") + tail


def generation_suffix(generation: int) -> str:
    return "" if generation == 1 else f"g{generation}"
