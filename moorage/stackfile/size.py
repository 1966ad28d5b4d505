"""Whether a stack fits Temporal's payloads."""

import json
import zlib

from moorage.model.base import Json
from moorage.stackfile import bounds


def size_excess(document: Json) -> str | None:
    """The limit that the stack passes, in words.

    Manifests' objects may take it past `DOCUMENT_BYTES`, provided that it is then no larger in a
    payload than a stack of that size which does not compress.
    """
    size = len(json.dumps(document))
    if size <= bounds.DOCUMENT_BYTES:
        return None
    resources = list(document["resources"].values())
    manifests = [each["objects"] for each in resources if "objects" in each]
    rest = size - sum(len(json.dumps(objects)) for objects in manifests)
    if rest > bounds.DOCUMENT_BYTES:
        what = "apart from its Kubernetes objects, the stack" if manifests else "the stack"
        return f"{what} is {rest:,} bytes as JSON; the limit is {bounds.DOCUMENT_BYTES:,}"
    if size > bounds.LARGE_BYTES:
        return f"the stack is {size:,} bytes as JSON; the limit is {bounds.LARGE_BYTES:,}"
    large = f"the limit for a stack of over {bounds.DOCUMENT_BYTES:,} bytes"
    if (count := sum(map(len, manifests))) > bounds.LARGE_OBJECTS:
        return f"the stack has {count:,} Kubernetes objects; {large} is {bounds.LARGE_OBJECTS:,}"
    # Each resource also travels alone, so what it shares with another saves nothing.
    parts: list[Json] = [document | {"resources": {}}, *resources]
    packed = sum(len(zlib.compress(json.dumps(part).encode())) for part in parts)
    if packed > bounds.LARGE_PACKED_BYTES:
        return f"the stack compresses to {packed:,} bytes; {large} is {bounds.LARGE_PACKED_BYTES:,}"
    return None
