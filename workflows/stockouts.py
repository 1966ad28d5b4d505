"""The memory of recent stockouts, shared by every stack in the namespace."""

from temporalio import workflow

from moorage.decisions.stockouts import recent
from moorage.model.stockouts import StockReport, Stockout
from moorage.workflows._temporal import now

_HISTORY_LIMIT = 1000
_MESSAGE_LIMIT = 300


@workflow.defn(name="Stockouts")
class StockoutsWorkflow:
    @workflow.init
    def __init__(self, known: list[Stockout]) -> None:
        self._known = {stockout.capacity_pool: stockout for stockout in known}

    @workflow.run
    async def run(self, known: list[Stockout]) -> None:
        await workflow.wait_condition(
            lambda: workflow.info().get_current_history_length() > _HISTORY_LIMIT
        )
        workflow.continue_as_new(recent(self.stockouts(), now()))

    @workflow.signal
    def sight(self, sighting: StockReport) -> None:
        earlier = self._known.pop(sighting.capacity_pool, None)
        if sighting.message is not None:
            self._known[sighting.capacity_pool] = Stockout(
                capacity_pool=sighting.capacity_pool,
                at=now(),
                message=sighting.message[:_MESSAGE_LIMIT],
                count=earlier.count + 1 if earlier and recent([earlier], now()) else 1,
            )

    @workflow.query
    def stockouts(self) -> list[Stockout]:
        return list(self._known.values())
