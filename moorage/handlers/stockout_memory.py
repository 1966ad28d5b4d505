"""The messages of the `Stockouts` workflow."""

from temporalio import workflow

from moorage.decisions.stockout_memory import with_report
from moorage.model.stockout_memory import Stockout, StockReport


class StockoutHandlers:
    def __init__(self, known: list[Stockout]) -> None:
        self._known = known

    @workflow.signal
    def report_stock(self, report: StockReport) -> None:
        self._known = with_report(self._known, report, workflow.time())

    @workflow.query
    def stockouts(self) -> list[Stockout]:
        return self._known
