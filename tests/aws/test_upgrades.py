"""New versions of a node group and of a cluster."""

import pytest

from moorage.stackfile.kinds import MODELS
from tests.aws.driver import effects, raising, want
from tests.support.eks import eks_cluster, location, node_group
from tests.support.stacks import stack

ROLL = "eks:UpdateNodegroupVersion"


def cluster(**fields):
    return want(MODELS["eks.cluster"](**eks_cluster(**{"version": "1.32"} | fields)), "main")


def group(main, **api):
    return want(MODELS["eks.node_group"](**node_group(api=api)), "gpus", parent=main.outputs)


def template(version, name="ours"):
    return {"launchTemplate": {"name": name, "version": version}}


async def look(aws, made, desired):
    return await aws.registry.adapter(made.ref.kind).observe(made.ref, desired)


@pytest.mark.parametrize("own_image", [False, True])
async def test_a_new_template_version_is_rolled_and_moves_nothing_else(aws, sim, own_image):
    sim.scenario.aws.custom_image_templates = ["ours"] * own_image
    main = await aws.converge(cluster())
    made = await aws.converge(group(main, **template("1")))
    await aws.converge(cluster(version="1.33"), main.ref)
    newer = group(main, **template("2"))

    assert effects(await look(aws, made, newer)) == {"api.launchTemplate": "disruptive"}
    assert (await aws.converge(newer, made.ref)).changes == []

    body = aws.body("eks.node_group")
    assert (body["launchTemplate"]["version"], body["version"]) == ("2", "1.32")
    assert (len(sim.ledger.writes(ROLL)), len(sim.ledger.created("eks.node_group"))) == (1, 1)
    another = group(main, **template("3", "other"))
    assert effects(await look(aws, made, another)) == {"api.launchTemplate": "replace"}


async def test_one_roll_brings_the_kubernetes_version_the_release_and_the_template(aws, sim):
    main = await aws.converge(cluster())
    made = await aws.converge(group(main, releaseVersion="1.32.0-1", **template("1")))
    await aws.converge(cluster(version="1.33"), main.ref)
    newer = group(main, version="1.33", releaseVersion="1.33.0-1", **template("2"))

    assert set(effects(await look(aws, made, newer)).values()) == {"disruptive"}
    assert (await aws.converge(newer, made.ref)).changes == []

    body = aws.body("eks.node_group")
    assert (body["version"], body["releaseVersion"]) == ("1.33", "1.33.0-1")
    assert len(sim.ledger.writes(ROLL)) == 1


async def test_a_template_version_of_another_type_is_not_rolled_out(aws, sim):
    main = await aws.converge(cluster())
    made = await aws.converge(group(main, **template("1")))
    newer = group(main, **template("2"))
    seen = await look(aws, made, newer)
    sim.scenario.aws.template_types = {"ours": "p5.48xlarge"}

    with raising("invalid", "launches p5.48xlarge, not g6.xlarge"):
        await aws.registry.adapter("eks.node_group").update(newer, seen, seen.changes)
    assert not sim.ledger.writes(ROLL)


@pytest.mark.slow
async def test_a_roll_needs_approval_and_its_failure_leaves_the_group(world):
    def document(version):
        return stack(main=eks_cluster(), gpus=node_group(api=template(version)))

    await world.ready(document("1"))
    steps = (await world.plan(document("2"))).steps
    assert [(s.action, s.needs_consent) for s in steps if s.key == "gpus"] == [("update", True)]

    world.sim.inject(ROLL, fail={"code": "PodEvictionFailure", "message": "A pod stays."})
    report = await world.up(document("2"), yes=True)
    assert "rolled back: A pod stays." in report.resources["gpus"].error.message

    await world.ready(document("2"), yes=True)
    assert len(world.ledger.created("eks.node_group")) == 1


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"version": "1.34"}, "from 1.32 to 1.34"),
        ({"locations": location(letters="abc")}, "into us-east-1c"),
    ],
)
async def test_what_eks_cannot_change_is_in_the_plan_and_is_not_begun(aws, sim, fields, words):
    main = await aws.converge(cluster())
    desired, writes = cluster(tags={"a": "1"}, **fields), len(sim.ledger.writes())

    assert words in (await look(aws, main, desired)).note
    with raising("invalid", words):
        await aws.converge(desired, main.ref)
    assert len(sim.ledger.writes()) == writes
