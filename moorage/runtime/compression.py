"""Compressing large payloads, so that a large stack stays within Temporal's limits."""

import asyncio
from collections.abc import Sequence

import zstandard
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

ENCODING = b"binary/zstd"
LARGE_BYTES = 128_000
"""Smaller payloads stay plain JSON, which the web UI and any SDK can read."""
INFLATED_BYTES = 128 * 2**20
"""The most that one payload may inflate to."""

# A report repeats its plan's values megabytes apart, so the window must span a whole payload.
_WINDOW_LOG = INFLATED_BYTES.bit_length() - 1


class Compression(PayloadCodec):
    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            await asyncio.to_thread(_compress, each) if len(each.data) > LARGE_BYTES else each
            for each in payloads
        ]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            await asyncio.to_thread(_inflate, each) if _is_compressed(each) else each
            for each in payloads
        ]


def _is_compressed(payload: Payload) -> bool:
    return payload.metadata.get("encoding") == ENCODING


def _compress(payload: Payload) -> Payload:
    plain = payload.SerializeToString()
    settings = zstandard.ZstdCompressionParameters.from_level(
        6, source_size=len(plain), window_log=_WINDOW_LOG, enable_ldm=True
    )
    packed = zstandard.ZstdCompressor(compression_params=settings).compress(plain)
    return Payload(metadata={"encoding": ENCODING}, data=packed)


def _inflate(payload: Payload) -> Payload:
    """The library allocates the size that the frame declares, and refuses to write past it."""
    if not 0 <= zstandard.frame_content_size(payload.data) <= INFLATED_BYTES:
        raise ValueError(f"a compressed payload may inflate to at most {INFLATED_BYTES:,} bytes")
    return Payload.FromString(zstandard.ZstdDecompressor().decompress(payload.data))
