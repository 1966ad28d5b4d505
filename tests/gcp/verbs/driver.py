"""Calls the adapters' verbs as the engine would, moving the simulator's clock between looks."""

from moorage.activities.providers.base import DesiredResource
from moorage.activities.providers.registry import Registry
from moorage.model.errors import RETRYABLE, CloudError
from moorage.model.graph import CloudIdentity
from moorage.model.location import SearchScope
from moorage.model.resource import Ownership
from moorage.stackfile.kinds import MODELS

PROJECT = "demo-project"
TERRITORY = SearchScope.of(projects=[PROJECT])
LOOKS = 40


def want(kind, key, parent=None, **fields):
    spec = MODELS[kind].model_validate({"kind": kind, **fields})
    return DesiredResource(
        "demo", key, spec, CloudIdentity(project=PROJECT), parent and parent.outputs
    )


def effects(observed):
    return {change.field: change.effect for change in observed.changes}


class Driver:
    def __init__(self, sim):
        self.sim = sim
        self.restart()

    def restart(self):
        self.registry = Registry(self.sim.environment())

    def kind(self, of):
        return self.registry.adapter(of.spec.kind if isinstance(of, DesiredResource) else of.kind)

    async def patiently(self, step):
        """Until the step gives something."""
        for _ in range(LOOKS):
            try:
                if result := await step():
                    return result
            except CloudError as error:
                if error.info.class_ not in RETRYABLE:
                    raise
            self.sim.skip(10)
        raise AssertionError("it never settled")

    async def do(self, verb, *arguments):
        async def step():
            await verb(*arguments)
            return True

        await self.patiently(step)

    async def start(self, desired):
        [option, *_] = await self.kind(desired).offerings(desired, 1)
        ref = option.ref.with_ownership(Ownership(stack="demo", key=desired.key, uid="abc123"))
        await self.do(self.kind(desired).create, desired, ref)
        return ref

    async def settle(self, ref, desired):
        kind = self.kind(ref)

        async def step():
            observed = await kind.observe(ref, desired)
            if observed and observed.phase == "ready" and observed.changes:
                assert observed.fits, observed.changes
                assert await kind.update(desired, observed, observed.changes)
                return None
            return observed if observed and observed.phase != "pending" else None

        return await self.patiently(step)

    async def up(self, desired):
        return await self.settle(await self.start(desired), desired)

    async def look(self, observed, desired=None):
        return await self.kind(observed.ref).observe(observed.ref, desired)

    async def set_ownership(self, observed, ownership):
        await self.do(self.kind(observed.ref).set_ownership, observed.ref, ownership)
        self.sim.skip(10)
        return await self.settle(observed.ref, None)

    async def down(self, observed):
        await self.do(self.kind(observed.ref).delete, observed.ref)
        self.sim.skip(10)
        assert await self.look(observed) is None
        await self.do(self.kind(observed.ref).delete, observed.ref)
