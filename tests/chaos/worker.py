"""`moorage worker`, in a process that may have bugs planted in it."""

import os

import moorage.activities.providers.aws.eks.node_group
import moorage.activities.providers.gcp.gke.node_pool
import moorage.runtime.worker.serve  # noqa: F401
from moorage.cli import main
from tests.chaos.bugs import BUGS


def work(environ, log, heartbeat, bugs):
    """`bugs` maps a promise to the one stack for which it is to be broken."""
    os.environ.update(environ)
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    for promise, stack in bugs.items():
        BUGS[promise](stack)
    main(["worker", "--heartbeat", f"{heartbeat}s", "--log-level", "warning"], prog_name="moorage")
