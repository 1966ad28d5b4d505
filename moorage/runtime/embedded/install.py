"""Fetching a program from conda-forge, once, into the user's cache."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import platformdirs
from filelock import FileLock

from moorage.model.base import digest


def fetched(
    program: str,
    *packages: str,
    meanwhile: AbstractContextManager[object] | None = None,
) -> Path:
    """The program, from an environment of just these packages. Raises `OSError`.

    `meanwhile` is entered only if there is something to download.
    """
    root = platformdirs.user_cache_path("moorage") / "programs" / digest(packages)
    if not (root / "complete").exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        with meanwhile or contextlib.nullcontext(), FileLock(root.with_suffix(".lock")):
            _fetch(root, packages)
    folders = os.pathsep.join(str(root / "env" / each) for each in ("bin", "Library/bin"))
    if found := shutil.which(program, path=folders):
        return Path(found)
    raise OSError(f"{root} has no program `{program}`")


def _fetch(root: Path, packages: Sequence[str]) -> None:
    """Install in place, as an environment cannot be moved. A `complete` file records success."""
    if (root / "complete").exists():
        return
    shutil.rmtree(root, ignore_errors=True)
    command = [sys.executable, "-P", "-m", __name__, str(root), *packages]
    child = subprocess.run(command, capture_output=True, text=True, check=False)
    shutil.rmtree(root if child.returncode else root / "downloads", ignore_errors=True)
    if child.returncode:
        raise OSError(" ".join(child.stderr.split()) or "the download ended early")
    (root / "complete").touch()


async def _install(root: Path, packages: Sequence[str]) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    records = await solve(
        ["conda-forge"],
        packages,
        gateway=Gateway(cache_dir=root / "downloads" / "repodata"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, root / "env", cache_dir=root / "downloads" / "pkgs", show_progress=False)


if __name__ == "__main__":
    # py-rattler sometimes aborts while the interpreter shuts down, so it gets a process of its
    # own, which skips the shutdown.
    try:
        asyncio.run(_install(Path(sys.argv[1]), sys.argv[2:]))
    except Exception as failure:
        print(failure, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
