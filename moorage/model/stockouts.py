"""The shared memory of recent stockouts."""

from moorage.model.base import Data


class Stockout(Data):
    market: str
    at: float
    message: str = ""
    count: int = 1


class Sighting(Data):
    """A market was found empty, or, with no message, in stock."""

    market: str
    message: str | None = None
