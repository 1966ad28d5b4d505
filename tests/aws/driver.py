"""Specs for tests, and just enough of an engine to drive the verbs."""

from contextlib import contextmanager

import pytest

from moorage.activities.providers.aws.errors import accepting
from moorage.activities.providers.base import Territory, Wanted
from moorage.activities.providers.registry import Registry
from moorage.model.errors import CloudError
from moorage.model.graph import Scope
from moorage.model.resource import Mark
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
TERRITORY = Territory(regions=frozenset([EAST, WEST]))


def on(*types, region=EAST, **more):
    return {"region": region, "instance_types": list(types), **more}


def endpoint(**fields):
    return Endpoint(
        **{"kind": "sagemaker.endpoint", "model": MODEL, "candidates": on(G5), **fields}
    )


def scaling(**fields):
    return Scaling(**{"kind": "sagemaker.scaling", "endpoint": "chat", "max": 4, **fields})


def want(spec, key="chat", **more):
    return Wanted("demo", key, spec, Scope(), **more)


def effects(seen):
    return {change.field: change.effect for change in seen.changes}


@contextmanager
def raising(class_, text=""):
    with pytest.raises(CloudError) as caught:
        yield caught
    assert caught.value.fault.class_ == class_
    assert text in caught.value.fault.message


class Driver:
    def __init__(self, sim):
        self.sim = sim
        self.registry = Registry(sim.environment())
        self.endpoints = self.registry.kind("sagemaker.endpoint")
        self.scaling = self.registry.kind("sagemaker.scaling")

    async def call(self, service, operation, **request):
        return await self.registry.cloud("aws").call(service, EAST, operation, **request)

    async def first_option(self, wanted):
        options = await self.registry.kind(wanted.spec.kind).options(wanted, 1)
        return options[0].handle.marked(Mark(stack=wanted.stack, key=wanted.key))

    async def converge(self, wanted, handle=None):
        """The observation that is ready, failed or rolled back."""
        kind = self.registry.kind(wanted.spec.kind)
        handle = handle or await self.first_option(wanted)
        sent = False
        for _ in range(8):
            seen = await kind.observe(handle, wanted)
            with accepting("not_ready", "conflict", "already_exists", "transient"):
                if seen is None:
                    await kind.create(wanted, handle)
                elif seen.phase != "pending":
                    if seen.phase == "failed" or not seen.changes or (sent and seen.fault):
                        await kind.sweep(handle)
                        return seen
                    sent = bool(await kind.update(wanted, seen, seen.changes))
            self.sim.skip(2000)
        raise AssertionError(f"it did not settle: {seen}")

    async def remove(self, handle):
        kind = self.registry.kind(handle.kind)
        await kind.delete(handle)
        self.sim.skip(100)
        assert await kind.observe(handle, None) is None
        await kind.sweep(handle)

    def body(self, kind):
        (only,) = self.sim.ledger.live(kind)
        return only.body

    def names(self, kind):
        return sorted(each.name for each in self.sim.ledger.live(kind))
