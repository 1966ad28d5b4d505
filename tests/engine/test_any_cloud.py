"""A gpu.cluster races across clouds, and each loser goes whole."""

import os

import pytest

from tests.support.clock import fast_forward, fill_leftovers
from tests.support.stacks import out, stack
from tests.support.waiting import until
from tests.support.world import World

pytestmark = pytest.mark.slow

GOOGLE, AMAZON = "us-central1", "us-east-2"
GCP = {"cloud": "gcp", "regions": GOOGLE, "zones": f"{GOOGLE}-a", "gpu": "l4"}
AWS = {"cloud": "aws", "regions": AMAZON, "instance_types": "g6.xlarge"}
NONE_ON_GOOGLE, NONE_ON_AMAZON = out(GOOGLE), out(AMAZON, type="g6.xlarge")


def anywhere(*candidates, top=None, **fields):
    eks = {"addons": {"device_plugin": False}}  # This simulator has no API server.
    gpus = {"kind": "gpu.cluster", "candidates": list(candidates), "eks": eks, **fields}
    return stack("t", top, gpus=gpus)


def clouds(world):
    on_google = (each.kind.startswith(("gcp.", "gke.")) for each in world.ledger.live())
    return {"gcp" if each else "aws" for each in on_google}


async def assert_only_on(cloud, world, document):
    report = await world.cleaned("t")

    assert (clouds(world), world.ledger.gpus, report.kept) == ({cloud}, 1, [])
    assert report.resources["gpus"].outputs["cloud"] == cloud
    assert {status.state for status in report.resources.values()} == {"ready"}
    plan = await world.plan(document)
    assert (plan.pending, {step.key for step in plan.steps}) == ([], set(report.resources))


@pytest.fixture
def without_aws(world, monkeypatch):
    """The SDK falls back on the process's own environment, and on its files."""

    def environ():
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"):
            monkeypatch.delenv(name, raising=False)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            monkeypatch.setenv(name, os.devnull)
        return {"AWS_ACCESS_KEY_ID": "", "AWS_EC2_METADATA_DISABLED": "true"}

    return environ


async def test_with_google_sold_out_it_lands_on_aws_and_its_labels_rebuild_the_record(world):
    document = anywhere(GCP, AWS, top={"ttl": "1d"})
    world.set(stock=NONE_ON_GOOGLE)

    report = await world.ready(document)

    assert report.resources["gpus"].outputs["region"] == AMAZON
    assert world.ledger.created("gke.cluster")
    await assert_only_on("aws", world, document)
    fresh, made = await world.other_install(), len(world.ledger.created())
    await fresh.ready(document)
    assert len(world.ledger.created()) == made
    assert (await fresh.down("t")).outcome == "deleted"
    assert world.ledger.live() == []


async def test_aws_loses_a_race_with_its_roles_and_its_running_system_nodes(world):
    document = anywhere(AWS, GCP, placement={"race": 2})
    world.set(stock=NONE_ON_AMAZON, durations={"node_pool": 600, "stockout": 2100})
    run = await world.start(document)
    await until(lambda: len(world.ledger.live("eks.node_group")) == 2 and world.gpu_pools())

    world.sim.skip(600)
    await world.row_when("t", "gpus", lambda row: row.state == "ready")
    fast_forward(world.sim)

    assert (await run.result()).outcome == "ready"
    await assert_only_on("gcp", world, document)


async def test_after_no_capacity_anywhere_the_next_up_races_again(world):
    document = anywhere(AWS, GCP)
    world.set(stock=NONE_ON_GOOGLE + NONE_ON_AMAZON)
    assert (await world.up(document)).outcome == "no_capacity"
    await world.cleaned("t")
    assert clouds(world) == {"aws"}
    assert not (await world.plan(document)).needs_consent
    # Without the record, nothing says that the cluster was never used.
    assert (await (await world.other_install()).plan(document)).needs_consent

    world.set(stock=NONE_ON_AMAZON)
    await world.ready(document)

    await assert_only_on("gcp", world, document)


async def test_an_error_on_one_cloud_is_not_reported_as_no_capacity(world):
    world.set(stock=NONE_ON_GOOGLE)
    world.sim.inject(
        "iam:CreateRole",
        error={"code": "AccessDenied", "status": 403, "message": "No."},
        times="always",
    )

    report = await world.up(anywhere(GCP, AWS))

    assert (report.outcome, report.resources["gpus"].error.class_) == ("failed", "denied")


async def test_gpus_that_come_after_a_kill_decide_the_cloud(world):
    document = anywhere(AWS, GCP)
    world.set(stock=NONE_ON_AMAZON)
    world.sim.before("nodePools.create", lambda call: world.set(durations={"node_pool": 600}))
    run = await world.start(document)
    await until(world.gpu_pools)
    await run.handle.terminate()
    await world.report_when("t", lambda report: report.finished)
    fill_leftovers(world.sim)
    await world.cleaned("t")

    steps = (await world.plan(document)).pending
    assert {step.reason for step in steps if step.removes} == {"`gpus` is on another cloud"}
    await world.ready(document, yes=True)

    await world.cleaned("t")
    assert (clouds(world), world.ledger.gpus) == ({"gcp"}, 1)
    assert len(world.ledger.created("gke.cluster")) == 1


async def test_a_cloud_with_no_quota_gets_no_cluster_and_replace_keeps_the_cluster(world):
    document = anywhere(GCP, AWS, top={"limits": {"gpus": 2}})
    world.set(quota=[{"metric": "NVIDIA_L4_GPUS", "limit": 0}])

    first = await world.ready(document)
    second = await world.ready(document, replace=["gpus"], yes=True)

    assert any("`gpus` cannot run on gcp" in warning for warning in first.warnings)
    assert first.resources["gpus"].outputs["name"] != second.resources["gpus"].outputs["name"]
    assert [each.kind for each in world.ledger.created("*.cluster")] == ["eks.cluster"]
    await assert_only_on("aws", world, document)


async def test_dropping_its_cloud_moves_it_only_with_approval(world):
    await world.ready(anywhere(AWS, GCP))
    assert (await world.plan(anywhere(GCP))).needs_consent

    await world.ready(anywhere(GCP), yes=True)

    await world.cleaned("t")
    assert (clouds(world), world.ledger.gpus) == ({"gcp"}, 1)


async def test_a_cloud_with_no_credentials_is_skipped_with_a_warning(world, without_aws):
    document = anywhere(AWS, GCP)
    async with World(world.temporal, world.sim, without_aws()) as limited:
        assert "could not be looked for on aws" in (await limited.down(document)).error.message

        report = await limited.ready(document)

        assert clouds(world) == {"gcp"}
        assert any("aws is skipped" in warning for warning in report.warnings)
        assert any("this makes a second" in warning for warning in report.warnings)
        assert "a second" not in str((await limited.plan(document)).warnings)
        assert (await limited.down(document)).outcome == "deleted"


async def test_what_is_on_a_skipped_cloud_does_not_read_as_absent(world, without_aws):
    document = anywhere(AWS, GCP)
    await world.ready(document)
    await world.stop()
    world.environ = without_aws()
    await world.start_worker()

    report = await world.up(document, yes=True)

    assert "`gpus` has resources on aws, but no AWS credentials" in report.error.message
    assert (clouds(world), world.ledger.gpus) == ({"aws"}, 1)


async def test_it_expires_whole_on_the_cloud_that_won(world):
    world.set(stock=NONE_ON_GOOGLE)
    await world.ready(anywhere(GCP, AWS))

    await world.ready(anywhere(GCP, AWS, top={"ttl": "1s"}))

    await until(lambda: not world.ledger.live())


async def test_credentials_that_cannot_be_read_skip_no_cloud(world, tmp_path):
    (key := tmp_path / "key.json").write_text('{"type": "service_acc')
    environ = {"CLOUDSDK_AUTH_ACCESS_TOKEN": "", "GOOGLE_APPLICATION_CREDENTIALS": str(key)}
    async with World(world.temporal, world.sim, environ) as broken:
        report = await broken.up(anywhere(GCP, AWS))

    assert (report.outcome, world.ledger.created()) == ("failed", [])
    assert "key.json" in report.error.message


async def test_a_second_race_counts_the_other_regions_of_the_cloud_that_kept_a_cluster(world):
    elsewhere = GCP | {"regions": "us-east4", "zones": "us-east4-a"}
    document = anywhere(GCP, elsewhere, placement={"race": 2})
    world.set(stock=out(GOOGLE, "us-east4"))
    first = await world.plan(document)
    assert (await world.up(document)).outcome == "no_capacity"
    await world.cleaned("t")

    second = await world.plan(document)

    assert second.cost.racing == pytest.approx(first.cost.racing)
