"""A state folder's key, and what it seals: payloads, and the signatures of messages."""

import hashlib
import hmac
import os
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from temporalio.api.common.v1 import Payload

from moorage.runtime.access.files import KEY
from moorage.runtime.access.nonces import Nonces
from moorage.runtime.errors import Unavailable

ENCODING = b"binary/encrypted"
PURPOSE = "moorage-purpose"
"""The metadata that says what a payload was sealed for. The encryption authenticates it."""

_IV_BYTES = 12


@dataclass(frozen=True)
class Subject:
    """What a signature is for."""

    kind: str
    target: str
    name: str

    @property
    def header(self) -> str:
        """The Temporal header that carries the signature."""
        return f"moorage-{self.kind}"


@dataclass(frozen=True)
class Signature:
    nonce: str
    since: int
    """When the message was signed, in nanoseconds. A continued run inherits its first run's."""

    def purposes(self, count: int) -> list[str]:
        """The purposes of the message's arguments. They bind each to this message and position."""
        return [f"argument {self.nonce} {place}" for place in range(count)]


class Keys:
    def __init__(self, folder: Path) -> None:
        file = folder / KEY
        try:
            secret = bytes.fromhex(file.read_text())
        except (OSError, ValueError):
            secret = b""
        if len(secret) != 32:
            raise Unavailable(
                f"{file} is missing or damaged, and the state beside it is encrypted with it",
                f"restore it, or delete {folder}: the next `up` finds its resources again",
            )
        self._cipher = AESGCM(hmac.digest(secret, b"payloads", "sha256"))
        self._signing = hmac.digest(secret, b"messages", "sha256")
        self.nonces = Nonces(folder)

    def seal(self, payload: Payload, purpose: str) -> Payload:
        iv, label = os.urandom(_IV_BYTES), purpose.encode()
        data = iv + self._cipher.encrypt(iv, payload.SerializeToString(), label)
        return Payload(metadata={"encoding": ENCODING, PURPOSE: label}, data=data)

    def open(self, payload: Payload) -> tuple[Payload, str] | None:
        """The payload and its purpose, or None if it was not sealed with this key."""
        if payload.metadata.get("encoding") != ENCODING:
            return None
        label, data = payload.metadata.get(PURPOSE, b""), payload.data
        try:
            plain = self._cipher.decrypt(data[:_IV_BYTES], data[_IV_BYTES:], label)
        except (InvalidTag, ValueError):
            return None
        return Payload.FromString(plain), label.decode()

    def sign(
        self, subject: Subject, count: int, since: int | None = None
    ) -> tuple[Signature, Payload]:
        """Sign a message with `count` arguments. Returns the signature and its header."""
        signature = Signature(secrets.token_hex(12), since or time.time_ns())
        text = f'"{signature.nonce} {signature.since} {self._mac(subject, signature, count)}"'
        return signature, Payload(metadata={"encoding": b"json/plain"}, data=text.encode())

    def verify(
        self, subject: Subject, headers: Mapping[str, Payload], purposes: Sequence[str]
    ) -> Signature | None:
        """`purposes` are those of the message's arguments."""
        if subject.header not in headers:
            return None
        try:
            nonce, since, mac = headers[subject.header].data.decode("ascii").strip('"').split()
            signature = Signature(nonce, int(since))
        except ValueError:
            return None
        genuine = hmac.compare_digest(mac, self._mac(subject, signature, len(purposes)))
        return (
            signature if genuine and list(purposes) == signature.purposes(len(purposes)) else None
        )

    def _mac(self, subject: Subject, signature: Signature, count: int) -> str:
        parts = (
            subject.kind,
            subject.target,
            subject.name,
            signature.nonce,
            signature.since,
            count,
        )
        message = b"".join(hashlib.sha256(str(part).encode()).digest() for part in parts)
        return hmac.digest(self._signing, message, "sha256")[:16].hex()


def null() -> Payload:
    """Replaces a payload that was not sealed with this key, so that it is never parsed."""
    return Payload(metadata={"encoding": b"binary/null"})
