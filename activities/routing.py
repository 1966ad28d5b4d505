"""The one activity that every worker has: how this worker wants a stack's work sent."""

import time

from temporalio import activity
from temporalio.client import Client
from temporalio.service import RPCError

from moorage.decisions.backoff import idle_silence
from moorage.model.graph import Route
from moorage.model.ids import SEARCH_ATTRIBUTES, stack_queue

_ASK_AGAIN_AFTER = 60


class Router:
    def __init__(self, client: Client, *, embedded: bool, heartbeat: float) -> None:
        self._client, self._embedded, self._heartbeat = client, embedded, heartbeat
        self._searchable, self._asked = False, float("-inf")

    @activity.defn
    async def route(self, stack: str) -> Route:
        own_queue = self._embedded and stack
        return Route(
            queue=stack_queue(stack) if own_queue else activity.info().task_queue,
            heartbeat=self._heartbeat,
            idle_heartbeat=0 if self._embedded else idle_silence(self._heartbeat),
            searchable=await self._is_searchable(),
        )

    async def _is_searchable(self) -> bool:
        """Setting an attribute that the namespace lacks would stall a workflow for good.

        A query needs no operator's rights, and is refused if it names an unknown attribute.
        """
        if time.monotonic() - self._asked > _ASK_AGAIN_AFTER:
            try:
                query = " AND ".join(f"{name} = ''" for name in SEARCH_ATTRIBUTES)
                await self._client.count_workflows(query)
                self._searchable = True
            except RPCError:
                self._searchable = False
            self._asked = time.monotonic()
        return self._searchable
