"""Calls the adapters' verbs as the engine would, moving the simulator's clock between looks."""

from moorage.activities.providers.base import Territory, Wanted
from moorage.activities.providers.registry import Registry
from moorage.model.errors import PASSING, CloudError
from moorage.model.graph import Scope
from moorage.model.resource import Mark
from moorage.stackfile.kinds import MODELS

PROJECT = "demo-project"
TERRITORY = Territory(projects=frozenset([PROJECT]))
LOOKS = 40


def want(kind, key, parent=None, **fields):
    spec = MODELS[kind].model_validate({"kind": kind, **fields})
    return Wanted("demo", key, spec, Scope(project=PROJECT), parent and parent.outputs)


def effects(seen):
    return {change.field: change.effect for change in seen.changes}


class Driver:
    def __init__(self, sim):
        self.sim = sim
        self.restart()

    def restart(self):
        self.registry = Registry(self.sim.environment())

    def kind(self, of):
        return self.registry.kind(of.spec.kind if isinstance(of, Wanted) else of.kind)

    async def patiently(self, step):
        """Until the step gives something."""
        for _ in range(LOOKS):
            try:
                if result := await step():
                    return result
            except CloudError as error:
                if error.fault.class_ not in PASSING:
                    raise
            self.sim.skip(10)
        raise AssertionError("it never settled")

    async def do(self, verb, *arguments):
        async def step():
            await verb(*arguments)
            return True

        await self.patiently(step)

    async def start(self, wanted):
        [option, *_] = await self.kind(wanted).options(wanted, 1)
        handle = option.handle.marked(Mark(stack="demo", key=wanted.key, stamp="abc123"))
        await self.do(self.kind(wanted).create, wanted, handle)
        return handle

    async def settle(self, handle, wanted):
        kind = self.kind(handle)

        async def step():
            seen = await kind.observe(handle, wanted)
            if seen and seen.phase == "ready" and seen.changes:
                assert seen.fits, seen.changes
                assert await kind.update(wanted, seen, seen.changes)
                return None
            return seen if seen and seen.phase != "pending" else None

        return await self.patiently(step)

    async def up(self, wanted):
        return await self.settle(await self.start(wanted), wanted)

    async def look(self, seen, wanted=None):
        return await self.kind(seen.handle).observe(seen.handle, wanted)

    async def mark(self, seen, mark):
        await self.do(self.kind(seen.handle).mark, seen.handle, mark)
        self.sim.skip(10)
        return await self.settle(seen.handle, None)

    async def down(self, seen):
        await self.do(self.kind(seen.handle).delete, seen.handle)
        self.sim.skip(10)
        assert await self.look(seen) is None
        await self.do(self.kind(seen.handle).delete, seen.handle)
