"""Holding the simulated cloud still for a test, and letting it go on."""

import contextlib

from moorage.sim import Scenario

BUSY = {"status": 400, "message": "Cluster is running incompatible operation x."}
_LONGEST_HOLD = 3600
_STILL_CREATING = {
    "gke.node_pool": (
        "nodePools.delete",
        "FAILED_PRECONDITION",
        "Cluster is running incompatible operation x.",
    ),
    "sagemaker.endpoint": (
        "sagemaker:DeleteEndpoint",
        "ValidationException",
        'Cannot update in-progress endpoint "x".',
    ),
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
    for kind, (call, code, message) in _STILL_CREATING.items():
        refusal = {"status": 400, "code": code, "message": message}
        for each in sim.ledger.live(kind):
            if not each.is_whole:
                sim.inject(call, place=each.place, target=each.name, error=refusal)
    sim.restock()
    fast_forward(sim)
