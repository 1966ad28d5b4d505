"""`Stockouts`: the memory of stockouts, shared by every stack in the namespace."""

from temporalio import workflow

from moorage.decisions.stockout_memory import remembered
from moorage.handlers.stockout_memory import StockoutHandlers
from moorage.model.stockout_memory import Stockout
from moorage.workflows._temporal import now

_HISTORY_LIMIT = 1000


@workflow.defn(name="Stockouts")
class StockoutsWorkflow(StockoutHandlers):
    @workflow.init
    def __init__(self, known: list[Stockout]) -> None:
        super().__init__(known)

    @workflow.run
    async def run(self, known: list[Stockout]) -> None:
        await workflow.wait_condition(
            lambda: workflow.info().get_current_history_length() > _HISTORY_LIMIT
        )
        workflow.continue_as_new(remembered(self.stockouts(), now()))
