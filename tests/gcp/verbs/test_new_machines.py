"""Machine types that are newer than moorage's tables. Google says which GPUs they hold."""

import pytest

from moorage.activities.providers.gcp.provider import PROVIDER
from moorage.sim import QuotaRule
from moorage.sim.gcp_scenario import MachineType
from tests.gcp.verbs.driver import want

A = "us-central1-a"
FORBIDDEN = {"error": {"status": 403, "message": "No."}, "times": "always"}


@pytest.fixture(autouse=True)
def _new_types(sim):
    sim.scenario.gcp.machine_types = [
        MachineType(name="g9-standard-96", gpu="nvidia-z9", gpus=2),
        MachineType(name="a9-highgpu-4g", gpu="nvidia-z9", gpus=8),
        MachineType(name="g2-standard-64", gpu="nvidia-l4", gpus=4),
        MachineType(name="ct9-standard-4t", gpu="ct9", gpus=4),
        MachineType(name="n9-standard-8"),
    ]


def on(machine):
    return {"machine": machine, "zones": A}


async def offering(google, desired):
    [only] = await google.kind(desired).offerings(desired, 1)
    return only


async def test_an_offering_counts_what_google_says_and_keeps_its_name(google, sim, pool):
    gpus = {"g9-standard-96": 4, "a9-highgpu-4g": 16, "ct9-standard-4t": 0, "n9-standard-8": 0}
    described = {name: await offering(google, pool(candidates=on(name))) for name in gpus}
    assert {name: each.ref.gpus for name, each in described.items()} == gpus
    assert not any(each.refusal for each in described.values())

    google.restart()
    sim.inject("machineTypes.get", **FORBIDDEN)
    guessed = await offering(google, pool(candidates=on("a9-highgpu-4g")))
    assert (guessed.ref.gpus, guessed.refusal) == (8, None)
    assert guessed.ref.name == described["a9-highgpu-4g"].ref.name


@pytest.mark.parametrize(
    ("machine", "metric", "needed"),
    [
        ("g9-standard-96", "GPUS_ALL_REGIONS", 4),
        ("g2-standard-64", "NVIDIA_L4_GPUS", 8),
        ("a2-ultragpu-2g-nolssd", "NVIDIA_A100_80GB_GPUS", 4),
    ],
)
async def test_quota_binds_in_the_plan_and_the_offering(google, sim, pool, machine, metric, needed):
    sim.scenario.quota.append(QuotaRule(metric=metric, limit=3))
    desired = pool(candidates=on(machine), cluster={"name": "any", "location": A})
    checks = google.registry.checks(PROVIDER, desired.identity, {})

    [planned] = (await checks.refusals(desired.spec))["us-central1"]

    assert planned == (await offering(google, desired)).refusal
    assert planned.message.startswith(metric)
    assert planned.message.endswith(f"; {needed} needed")


@pytest.mark.parametrize("unreturned", [[], ["config.accelerators"]])
async def test_it_is_observed_with_its_gpus_whether_or_not_gke_lists_them(
    google, sim, pool, unreturned
):
    sim.scenario.gcp.unreturned = unreturned
    desired = pool(candidates=on("g9-standard-96"))
    made = await google.up(desired)
    google.restart()

    seen = await google.look(made, desired)

    assert (seen.phase, seen.changes, seen.ref.gpus) == ("ready", [], 4)
    assert (seen.outputs["gpu"], seen.outputs["count"]) == ("nvidia-z9", 2)
    assert set(google.kind(desired).quota_usage(seen.ref).values()) == {4}


async def test_it_gets_the_driver(google, sim, pool):
    await google.start(pool(candidates=on("g9-standard-96"), driver="latest"))
    [gpu] = sim.gcp.pools()[-1].body["config"]["accelerators"]
    assert gpu["gpuDriverInstallationConfig"] == {"gpuDriverVersion": "LATEST"}


async def test_google_is_asked_once_and_only_about_an_unknown_type(google, sim, pool):
    unknown = await google.up(pool(candidates=on("n9-standard-8")))
    known = await google.up(pool(candidates=on("n2-standard-8")))
    google.restart()
    before = len(sim.ledger.calls)
    for each in (unknown, known) * 2:
        await google.look(each)
    assert [call.name for call in sim.ledger.calls[before:]].count("machineTypes.get") == 1


@pytest.mark.parametrize(
    ("written", "gpus"),
    [
        (on("g9-standard-96"), [0, 16]),
        (on("g9-standard-96") | {"gpu": "nvidia-z9", "count": 2}, [4]),
        (on("n9-standard-8"), [0]),
        (on("g1-small"), [0]),
    ],
)
def test_a_plan_makes_room_for_the_gpus_that_it_may_hold(written, gpus):
    spec = want("gke.node_pool", "gpus", cluster="main", nodes=2, candidates=written).spec
    assert spec.gpus_by_candidate() == gpus
