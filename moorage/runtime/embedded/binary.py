"""Finding the `temporal` program, or fetching it once from conda-forge."""

import contextlib
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from moorage.runtime.embedded.install import fetched
from moorage.runtime.errors import Unavailable

_PACKAGE = "temporalio-cli >=1.7,<2"

Progress = Callable[[str], AbstractContextManager[object]]
"""Shows a message for as long as its block runs."""


def temporal_binary(
    environ: Mapping[str, str] = os.environ, progress: Progress = contextlib.nullcontext
) -> Path:
    """The one on PATH, else a copy in the user's cache, which outlives a wiped `MOORAGE_HOME`."""
    if found := shutil.which("temporal", path=environ.get("PATH")):
        return Path(found)
    notice = progress("Fetching the Temporal server from conda-forge (50 MB, only once)")
    try:
        return fetched("temporal", _PACKAGE, meanwhile=notice)
    except OSError as error:
        raise Unavailable(
            f"could not fetch the Temporal server: {error}",
            "put `temporal` on PATH, or set TEMPORAL_ADDRESS to use a server of your own",
        ) from None
