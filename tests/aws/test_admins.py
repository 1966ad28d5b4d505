"""`admins` grants access to a cluster, and takes back only what it granted."""

import pytest

from moorage.stackfile.kinds import MODELS
from moorage.stackfile.problems import InvalidStack
from moorage.stackfile.validation import parse
from tests.aws.driver import effects, want
from tests.support.eks import eks_cluster
from tests.support.stacks import stack

TEAM, OWNER = "arn:aws:iam::123456789012:role/teams/ml", "arn:aws:iam::123456789012:user/owner"
ADMIN = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"


def cluster(*admins):
    return want(MODELS["eks.cluster"](**eks_cluster(admins=list(admins))), "main")


async def test_admins_are_granted_with_a_new_cluster(world):
    document = stack(main=eks_cluster(admins=[TEAM, OWNER]))

    await world.ready(document)

    assert len(world.ledger.writes("eks:AssociateAccessPolicy")) == 2
    assert not (await world.plan(document)).pending


async def test_only_an_admin_that_moorage_made_loses_access(aws, sim):
    ref = (await aws.converge(cluster())).ref
    assert not [call for call in sim.ledger.calls if "Access" in call.name]

    async def call(operation, principal, **more):
        return await aws.call(
            "eks", operation, clusterName=ref.name, principalArn=principal, **more
        )

    async def policies(principal):
        reply = await call("ListAssociatedAccessPolicies", principal)
        return [each["policyArn"] for each in reply["associatedAccessPolicies"]]

    await call("CreateAccessEntry", OWNER)
    await call("AssociateAccessPolicy", OWNER, policyArn=ADMIN, accessScope={"type": "cluster"})
    await aws.converge(cluster(TEAM, OWNER), ref)
    assert await policies(TEAM) == [ADMIN]

    planned = await aws.registry.adapter("eks.cluster").observe(ref, cluster())
    assert effects(planned) == {f"admins.{TEAM}": "disruptive"}
    await aws.converge(cluster(), ref)
    assert (await policies(TEAM), await policies(OWNER)) == ([], [ADMIN])

    await aws.converge(cluster(TEAM), ref)
    assert await policies(TEAM) == [ADMIN]


def test_admins_need_access_entries():
    api = {"accessConfig": {"authenticationMode": "CONFIG_MAP"}}
    with pytest.raises(InvalidStack, match="needs access entries"):
        parse(stack(main=eks_cluster(admins=TEAM, api=api)))
