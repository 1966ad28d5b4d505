"""The payload codec of a home's workers."""

from collections.abc import Sequence
from contextvars import ContextVar

from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

from moorage.runtime.access.keys import PURPOSE, Keys, null

sealing_for: ContextVar[str] = ContextVar("sealing_for", default="")
"""The default purpose to seal with. An activity's results and heartbeats cannot set one."""
opened_for: ContextVar[tuple[str, ...]] = ContextVar("opened_for", default=())
"""The purposes of the payloads that this task has decoded. An activity sees only their values."""


class Sealing(PayloadCodec):
    """Encrypts what `inner` has encoded.

    A decoded payload has its purpose in its metadata. One that was not sealed with this key decodes
    to a null with no purpose, and is refused where it is used: raising here would stall the run for
    good.
    """

    def __init__(self, keys: Keys, inner: PayloadCodec) -> None:
        self._keys, self._inner = keys, inner

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        purposes = [purpose_of(payload) or sealing_for.get() for payload in payloads]
        for payload in payloads:
            payload.metadata.pop(PURPOSE, None)
        encoded = await self._inner.encode(payloads)
        return [self._keys.seal(*pair) for pair in zip(encoded, purposes, strict=True)]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        opened = [self._keys.open(payload) or (null(), "") for payload in payloads]
        decoded = await self._inner.decode([payload for payload, _ in opened])
        purposes = [purpose for _, purpose in opened]
        set_purposes(decoded, purposes)
        opened_for.set((*opened_for.get(), *purposes))
        return decoded


def purpose_of(payload: Payload) -> str:
    return payload.metadata.get(PURPOSE, b"").decode()


def set_purposes(payloads: Sequence[Payload], purposes: Sequence[str]) -> None:
    for payload, purpose in zip(payloads, purposes, strict=True):
        payload.metadata[PURPOSE] = purpose.encode()
