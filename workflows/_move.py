"""A placement that `keep` asked for. The old resource stays for as long as there is no better."""

import asyncio

from moorage.activities.health import await_health_change
from moorage.decisions.health import health_of
from moorage.handlers.preemption import PreemptorHandlers
from moorage.model.children import ResourceResult, ResourceTask
from moorage.model.keep import Watched
from moorage.model.offering import Offering
from moorage.model.placement import Finish, Refilled
from moorage.model.resource import Observation, ResourceRef
from moorage.model.state import Entry, TrackedResource
from moorage.workflows._placement import Placement
from moorage.workflows._temporal import read_activity


class MovePlacement(Placement):
    def __init__(self, task: ResourceTask, inbox: PreemptorHandlers) -> None:
        super().__init__(task, inbox)
        assert task.existing.current
        self._old, self._heals = task.existing.current, task.existing.action.move == "heal"
        self.state.may_preempt &= self._heals

    async def run(self) -> ResourceResult:
        if not self._heals:
            return await super().run()
        watching = asyncio.create_task(self._await_refill())
        self.supervise(watching)
        try:
            return await super().run()
        finally:
            watching.cancel()

    async def _await_refill(self) -> None:
        task, health = self._task, health_of(self._old)
        while health.condition != "whole":
            watched = Watched(resource=task.resource, ref=self._old.ref, health=health)
            summary = f"Watch whether `{self._old.ref.name}` refills"
            [sighting] = await read_activity(task.route, await_health_change, [watched], summary)
            self._old, health = sighting.observed or self._old, health_of(sighting.observed)
        self.events.append(Refilled())

    async def _conclude(self, finish: Finish) -> ResourceResult:
        task = self._task
        task.existing.current = self._old
        if not (finish.winner or finish.error):  # It is the grounds for deleting the attempts.
            generation = task.existing.generation
            stays = TrackedResource(ref=self._old.ref, role="current", won_generation=generation)
            await self._record([stays], Entry.of(task.resource, task.digest, self._old.revisit))
        result = await super()._conclude(finish)
        status = result.status
        if status.error and self._heals:
            status.state = "degraded" if status.error.is_capacity_error else "failed"
        elif status.error:
            status.warnings.append(f"it could not return: {status.error.message}")
            status.state, status.error = "ready", None
        return result

    def _hand_over(
        self, winner: Offering, observed: Observation, result: ResourceResult
    ) -> list[TrackedResource]:
        if self._heals or observed.ref.address == self._old.ref.address:
            return super()._hand_over(winner, observed, result)
        result.trial = observed.ref
        return [TrackedResource(ref=observed.ref, role="trial")]

    def _retire(self, old: ResourceRef, result: ResourceResult) -> TrackedResource:
        result.moved_from.append(old)
        return TrackedResource(ref=old, role="retired", mandate="policy")
