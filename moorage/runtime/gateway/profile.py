"""The Temporal profile file that leads to a gateway. It keeps the token out of the environment."""

import tomllib
from pathlib import Path

from moorage.runtime.access.files import write_private

PROFILE = "temporal.toml"
TOKEN_HEADER = "moorage-token"


def write_profile(folder: Path, address: str, token: str) -> Path:
    lines = [
        "[profile.default]",
        f'address = "{address}"',
        "[profile.default.grpc_meta]",
        f'{TOKEN_HEADER} = "{token}"',
    ]
    write_private(folder / PROFILE, "\n".join(lines) + "\n")
    return folder / PROFILE


def read_profile(folder: Path) -> tuple[str, str] | None:
    """The address and the token."""
    try:
        profile = tomllib.loads((folder / PROFILE).read_text())["profile"]["default"]
        return profile["address"], profile["grpc_meta"][TOKEN_HEADER]
    except (OSError, ValueError, KeyError):
        return None
