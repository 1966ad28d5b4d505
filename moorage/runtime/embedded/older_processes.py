"""Commands of version 0.1 that still run on a home. Their workers would obey anyone."""

import contextlib

import psutil

from moorage.runtime.embedded.locks import Presence
from moorage.runtime.errors import Unavailable

_OLD_DAEMON_MODULE = "moorage.runtime.keeper"


def stop_older_commands(presence: Presence) -> list[tuple[str, dict[str, str]]]:
    """Stops the background workers, and gives the stack and the environment of each.

    Any other command is the user's to stop, since a terminal or a service manager watches it. The
    caller must hold `presence.turn`.
    """
    daemons = {}
    for pid in presence.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            command = process.cmdline()
            if command[-2:-1] != [_OLD_DAEMON_MODULE]:
                raise Unavailable(
                    f"an older moorage is still using this home, as process {pid}",
                    "stop it and run this again: its unfinished runs will carry on",
                )
            daemons[process] = (command[-1], process.environ())
    for process in daemons:
        # On SIGTERM it would wait for the lock that we hold. Its work resumes as after a crash.
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    return list(daemons.values())
