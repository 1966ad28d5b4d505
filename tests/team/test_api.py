import logging
import os
import sys
from unittest import mock

import pytest

import moorage
from moorage.sim import StockRule
from tests.keep.support import spot_stack
from tests.support.checkout import ROOT, run
from tests.support.stacks import address, endpoint, stack


@pytest.fixture
def embedded(cli):
    with mock.patch.dict(os.environ, cli.environ):
        yield


def test_the_public_names():
    names = ["InvalidStack", "Loaded", "Report", "Unavailable", "down", "load", "status", "up"]
    assert moorage.__all__ == dir(moorage) == names
    assert [getattr(moorage, name).__name__ for name in names] == names
    assert not hasattr(moorage, "Session")


def test_importing_it_loads_nothing_else():
    loaded = run(sys.executable, "-c", "import sys, moorage; print(*sys.modules)").split()
    assert [name for name in loaded if name.startswith(("moorage.", "pydantic", "temporal"))] == []


def test_a_file_takes_a_name_and_variables():
    loaded = moorage.load(ROOT / "examples/ci/preview.yaml", name="pr-7", variables={"tag": "abc"})
    assert loaded.stack.name == "pr-7"
    assert loaded.document["resources"]["chat"]["model"]["image"].endswith(":abc")


def test_a_variable_need_not_be_text():
    loaded = moorage.load(ROOT / "examples/gpu-pool.yaml", variables={"size": 4})
    assert loaded.stack.resources["gpus"].nodes == 4


async def test_up_says_what_it_takes():
    with pytest.raises(TypeError, match=r"moorage\.load"):
        await moorage.up("stack.yaml")


def test_a_mapping_is_checked_against_the_sdks():
    with pytest.raises(moorage.InvalidStack, match=r"resources\.chat\.api"):
        moorage.load(stack(chat=endpoint(api={"Nonsense": 1})))


@pytest.mark.slow
async def test_a_stack_is_brought_up_held_for_approval_and_deleted(embedded, sim):
    handlers, seen = list(logging.getLogger().handlers), []
    both = moorage.load(stack(a=address(region="us-central1"), b=address(region="us-central1")))
    report = await moorage.up(both, on_progress=seen.append)
    assert (report.outcome, seen[-1]) == ("ready", report)

    one = moorage.load(stack(a=address(region="us-central1")))
    assert (await moorage.up(one)).outcome == "needs_approval"
    assert (await moorage.status("t")).outcome == "needs_approval"
    assert len(sim.ledger.live()) == 2

    assert (await moorage.down(both)).outcome == "deleted"
    assert sim.ledger.live() == []
    assert logging.getLogger().handlers == handlers


@pytest.mark.slow
async def test_status_reads_the_cloud_unless_cached(embedded, sim):
    await moorage.up(moorage.load(spot_stack()))
    sim.scenario.stock = [StockRule(capacity="spot")]
    sim.interrupt()

    fresh, cached = await moorage.status("t"), await moorage.status("t", cached=True)

    assert (fresh.outcome, fresh.age) == ("degraded", None)
    assert (cached.outcome, cached.age is None) == ("ready", False)


@pytest.mark.slow
async def test_no_capacity_is_an_outcome_and_leaves_nothing(embedded, sim):
    sim.scenario.stock = [StockRule(place="us-east-1", type="ml.g5.xlarge")]
    report = await moorage.up(moorage.load(stack(chat=endpoint())))
    assert (report.outcome, report.cleanup) == ("no_capacity", [])
    assert sim.ledger.live() == []
    assert await moorage.status("unheard-of") is None
