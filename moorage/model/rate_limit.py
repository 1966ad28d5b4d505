"""What workers share of a cloud's rate limit."""

from moorage.model.base import Data


class SharedRate(Data):
    rate: float
    """Calls a second, for all the workers together."""
    given: dict[str, float] = {}
    """Each worker's latest turn, which is the time at which to send."""


class Turn(Data):
    """Both times are by the server's clock."""

    at: float
    answered: float


class TurnRequest(Data):
    """It also says how the worker's calls have fared since it last asked."""

    worker: str
    accepted: int = 0
    throttled: float | None = None
    """The turn of the last call that was throttled."""
