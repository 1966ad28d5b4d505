"""Specs for tests, and just enough of an engine to drive the verbs."""

from contextlib import contextmanager

import pytest

from moorage.activities.providers.aws.errors import accepting
from moorage.activities.providers.base import DesiredResource
from moorage.activities.providers.registry import Registry
from moorage.model.errors import CloudError
from moorage.model.graph import CloudIdentity
from moorage.model.location import SearchScope
from moorage.model.resource import Ownership
from moorage.stackfile.kinds.aws.sagemaker_endpoint import Endpoint
from moorage.stackfile.kinds.aws.sagemaker_scaling import Scaling

EAST, WEST = "us-east-1", "us-west-2"
G5, G6 = "ml.g5.xlarge", "ml.g6.xlarge"
MODEL = {"image": "images.example/chat:1", "role": "arn:aws:iam::123456789012:role/sagemaker"}
NEW_MODEL = MODEL | {"image": "images.example/chat:2"}
LOAD = {"name": "load", "target": 70, "metric": "SageMakerVariantInvocationsPerInstance"}
CPU_METRIC = {"namespace": "/aws/sagemaker/Endpoints", "name": "CPUUtilization"}
CPU = {"name": "cpu", "target": 80, "metric": CPU_METRIC}
BURST = {"name": "burst", "metric": CPU_METRIC, "alarm": {"above": 90}, "steps": [{"change": 2}]}
NIGHT = {"name": "night", "when": "cron(0 22 * * ? *)", "min": 2}
TERRITORY = SearchScope.of(regions=[EAST, WEST])


def on(*types, region=EAST, **more):
    return {"region": region, "instance_types": list(types), **more}


def endpoint(**fields):
    return Endpoint(
        **{"kind": "sagemaker.endpoint", "model": MODEL, "candidates": on(G5), **fields}
    )


def scaling(**fields):
    return Scaling(**{"kind": "sagemaker.scaling", "endpoint": "chat", "max": 4, **fields})


def want(spec, key="chat", **more):
    return DesiredResource("demo", key, spec, CloudIdentity(), **more)


def effects(observed):
    return {change.field: change.effect for change in observed.changes}


@contextmanager
def raising(class_, text=""):
    with pytest.raises(CloudError) as caught:
        yield caught
    assert caught.value.info.class_ == class_
    assert text in caught.value.info.message


class Driver:
    def __init__(self, sim):
        self.sim = sim
        self.registry = Registry(sim.environment())
        self.endpoints = self.registry.adapter("sagemaker.endpoint")
        self.scaling = self.registry.adapter("sagemaker.scaling")

    async def call(self, service, operation, **request):
        return await self.registry.client("aws").call(service, EAST, operation, **request)

    async def first_option(self, desired):
        options = await self.registry.adapter(desired.spec.kind).offerings(desired, 1)
        return options[0].ref.with_ownership(Ownership(stack=desired.stack, key=desired.key))

    async def converge(self, desired, ref=None):
        """The observation that is ready, failed or rolled back."""
        kind = self.registry.adapter(desired.spec.kind)
        ref = ref or await self.first_option(desired)
        sent = False
        for _ in range(8):
            observed = await kind.observe(ref, desired)
            with accepting("not_ready", "conflict", "already_exists", "transient"):
                if observed is None:
                    await kind.create(desired, ref)
                elif observed.phase != "pending":
                    if (
                        observed.phase == "failed"
                        or not observed.changes
                        or (sent and observed.error)
                    ):
                        await kind.delete_orphans(ref)
                        return observed
                    sent = bool(await kind.update(desired, observed, observed.changes))
            self.sim.skip(2000)
        raise AssertionError(f"it did not settle: {observed}")

    async def remove(self, ref):
        kind = self.registry.adapter(ref.kind)
        await kind.delete(ref)
        self.sim.skip(100)
        assert await kind.observe(ref, None) is None
        await kind.delete_orphans(ref)

    def body(self, kind):
        (only,) = self.sim.ledger.live(kind)
        return only.body

    def names(self, kind):
        return sorted(each.name for each in self.sim.ledger.live(kind))
