"""Terminating a run gives no authority to delete what it had made."""

import threading

import pytest

from tests.support.stacks import account, stack
from tests.support.waiting import until


@pytest.mark.slow
async def test_a_service_account_is_kept_and_the_next_run_uses_it(world):
    made, terminated = threading.Event(), threading.Event()
    world.sim.after("serviceAccounts.create", lambda call: (made.set(), terminated.wait(15)))
    document = stack(nodes=account())
    run = await world.start(document)
    await until(made.is_set)

    await run.handle.terminate()
    terminated.set()
    await world.cleaned("t")

    assert len(world.ledger.live("gcp.service_account")) == 1
    assert (await world.ready(document)).kept == []
    assert len(world.ledger.created("gcp.service_account")) == 1
