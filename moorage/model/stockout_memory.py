"""The shared memory of recent stockouts."""

from pydantic import Field

from moorage.model.base import Data


class Stockout(Data):
    capacity_pool: str = Field(alias="market")
    at: float
    message: str = ""
    count: int = 1


class StockReport(Data):
    """A market was found empty, or, with no message, in stock."""

    capacity_pool: str
    message: str | None = None
