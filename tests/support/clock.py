"""Holding the simulated cloud still for a test, and letting it go on."""

import contextlib

from moorage.sim import Scenario

_LONGEST_HOLD = 3600
_BUSY = {
    "status": 400,
    "code": "FAILED_PRECONDITION",
    "message": "Cluster is running incompatible operation x.",
}
_IN_PROGRESS = {
    "status": 400,
    "code": "ValidationException",
    "message": 'Cannot update in-progress endpoint "x".',
}
_THROTTLED = {
    "*.delete": {"status": 429, "message": "Rate Limit Exceeded"},
    "*:De[lr]e*": {"status": 400, "code": "ThrottlingException", "message": "Rate exceeded"},
}


@contextlib.contextmanager
def deletes_held_back(sim):
    """A ttl that falls due in the block deletes nothing yet, however slow the machine is."""
    faults = list(sim.scenario.faults)
    for call, error in _THROTTLED.items():
        sim.inject(call, error=error, times="always")
    yield
    sim.scenario.faults = faults


def fast_forward(sim):
    """End every operation that is under way. One that has yet to begin will be quick."""
    sim.scenario.durations = Scenario.quick().durations
    sim.skip(_LONGEST_HOLD)


def fill_leftovers(sim):
    """As `fast_forward`, while clean-up is trying to delete what is still being created.

    A delete that is already on its way is refused, as if it had come just before the machines.
    """
    for each in [each for each in sim.ledger.live() if not each.is_whole]:
        itself = {"place": each.place, "target": each.name}
        if each.kind == "sagemaker.endpoint":
            sim.inject("sagemaker:DeleteEndpoint", **itself, error=_IN_PROGRESS)
        if each.kind == "gke.node_pool":
            sim.inject("nodePools.delete", **itself, error=_BUSY)
        if each.kind in ("gke.node_pool", "gke.cluster"):
            sim.inject("clusters.delete", place=each.place, error=_BUSY)
    sim.restock()
    fast_forward(sim)
