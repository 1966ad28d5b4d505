"""Ownership as a description suffix, for resources that cannot be created with labels."""

import base64
import re
from dataclasses import dataclass
from typing import Self

from moorage.model.base import digest
from moorage.model.errors import CloudError
from moorage.model.resource import Ownership

_CUT = "..."
_NOTE = re.compile(
    r"(?s)(?P<text>.*?) ?\[moorage (?P<stack>[\w-]+)/(?P<key>[\w-]+) g(?P<generation>\d+)"
    r"(?: s(?P<stamp>[\w-]+))?(?: e(?P<expires>\d+))?(?P<protect> p)?(?P<adopted> a)?"
    r"(?: \+(?P<grants>[\w-]+))?\]"
)


def grant_digest(grant: str) -> str:
    """Four characters that stand for a role or a binding."""
    return base64.urlsafe_b64encode(bytes.fromhex(digest(grant, 6))).decode()


@dataclass(frozen=True)
class Description:
    text: str = ""
    ownership: Ownership | None = None
    grants: frozenset[str] = frozenset()
    """Digests of the roles and bindings that moorage granted to the resource."""

    @classmethod
    def read(cls, written: str) -> Self:
        note = _NOTE.fullmatch(written)
        if note is None:
            return cls(written)
        fields = {name: text for name, text in note.groupdict().items() if text}
        flags = {name: bool(note[name]) for name in ("protect", "adopted")}
        grants = frozenset(re.findall("....", note["grants"] or ""))
        return cls(note["text"], Ownership.model_validate(fields | flags), grants)

    def write(self, limit: int) -> str:
        """The description within `limit` bytes. The user's text is cut to fit the suffix."""
        note = self._note()
        room = limit - len(note) - 1
        if room < len(_CUT):
            raise CloudError(
                "invalid",
                f"the ownership and the noted grants do not fit in a description of {limit} bytes",
                "shorten the stack's name or the resource's key, or grant fewer roles",
            )
        text = self.text
        if len(text.encode()) > room:
            text = text.encode()[: room - len(_CUT)].decode(errors="ignore") + _CUT
        return " ".join(filter(None, (text, note)))

    def says(self, text: str) -> bool:
        cut = self.text.endswith(_CUT) and text.startswith(self.text.removesuffix(_CUT))
        return cut or self.text == text

    def _note(self) -> str:
        if not (ownership := self.ownership):
            return ""
        parts = (
            f"{ownership.stack}/{ownership.key} g{ownership.generation}",
            ownership.uid and f"s{ownership.uid}",
            f"e{ownership.expires}" if ownership.expires else "",
            "p" if ownership.protect else "",
            "a" if ownership.adopted else "",
            "+" + "".join(sorted(self.grants)) if self.grants else "",
        )
        return f"[moorage {' '.join(filter(None, parts))}]"
