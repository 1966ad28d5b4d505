"""The last lines that a crashed container wrote."""

import asyncio
import re
from dataclasses import dataclass

from moorage.activities.providers.kubernetes.client import Cluster, path_of
from moorage.model.errors import CloudError

_LINES = 10
_LINE_CHARACTERS = 500
_CHARACTERS = 1500
_BYTES = 256_000
_SECONDS = 10
"""A node that does not answer must not hold up the report."""
_TERMINAL_CODE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))")


@dataclass(frozen=True)
class Crash:
    pod: str
    container: str
    restarted: bool


async def last_lines(cluster: Cluster, namespace: str, crash: Crash) -> list[str]:
    """Empty if the log cannot be read."""
    query = {
        "container": crash.container,
        "previous": str(crash.restarted).lower(),
        "tailLines": str(_LINES),
        "limitBytes": str(_BYTES),
    }
    path = f"{path_of('v1', 'pods', namespace, crash.pod)}/log"
    try:
        return plain_tail(await asyncio.wait_for(cluster.text(path, **query), _SECONDS))
    except (CloudError, TimeoutError):
        return []


def plain_tail(log: str) -> list[str]:
    """Whole lines only, as a secret that was cut in half would not be recognised and hidden."""
    lines = _TERMINAL_CODE.sub("", log).splitlines()
    if len(log.encode()) >= _BYTES:
        lines = lines[:-1]
    kept = [_plain(line) for line in lines if line.strip()][-_LINES:]
    while sum(map(len, kept)) > _CHARACTERS:
        del kept[0]
    return kept


def _plain(line: str) -> str:
    if len(line) > _LINE_CHARACTERS:
        return f"(a line of {len(line):,} characters)"
    return "".join(each if each.isprintable() else " " for each in line).rstrip()
