"""The files of a state folder that only its owner may read. It imports little, to start soon."""

import os
import secrets
import tempfile
from pathlib import Path

KEY = "key"
LINK = "web-ui.url"
NONCES = "nonces.db"
UPGRADING = "upgrading"
"""Present from the making of a key for an older home until its workflows have been migrated."""


def make_key(folder: Path, *, has_state: bool) -> None:
    if has_state:
        write_private(folder / UPGRADING, "")
    write_private(folder / KEY, secrets.token_hex(32))


def write_private(file: Path, text: str) -> None:
    """The file has mode 0600 from the start, and appears whole or not at all."""
    descriptor, draft = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}-")
    with os.fdopen(descriptor, "w") as opened:
        opened.write(text)
        opened.flush()
        os.fsync(descriptor)
    Path(draft).replace(file)
