"""Commands of version 0.1 that still run on a home. Their workers would obey anyone."""

import contextlib

import psutil

from moorage.runtime.embedded.locks import Presence
from moorage.runtime.errors import Unavailable

_KEEPER = "moorage.runtime.keeper"


def stop_older_commands(presence: Presence) -> list[tuple[str, dict[str, str]]]:
    """Stops the background workers, and gives the stack and the environment of each.

    Any other command is the user's to stop, since a terminal or a service manager watches it.
    The caller holds the turn.
    """
    keepers = {}
    for pid in presence.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            command = process.cmdline()
            if command[-2:-1] != [_KEEPER]:
                raise Unavailable(
                    f"an older moorage is still using this home, as process {pid}",
                    "stop it and run this again: its unfinished runs will carry on",
                )
            keepers[process] = (command[-1], process.environ())
    for process in keepers:
        # Asked politely, it would wait for the turn. Its work resumes as after any crash.
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    return list(keepers.values())
