"""The shared memory of stockouts."""

from pydantic import Field

from moorage.model.base import Data


class Stockout(Data):
    """A capacity pool's latest stockout, and what is left of the earlier ones."""

    capacity_pool: str = Field(alias="market")
    at: float
    message: str = ""
    count: int = 1
    cleared: bool = False
    """It has delivered since."""
    weight: float = 1
    """All its stockouts up to `at`, each faded by its age."""


class StockReport(Data):
    """A market was found empty, or, with no message, in stock."""

    capacity_pool: str
    message: str | None = None
