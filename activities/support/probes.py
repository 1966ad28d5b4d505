"""Where telemetry can watch an activity. Unless a worker sets a probe, nothing is recorded."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from moorage.activities.support.calls import Call


class Probe:
    def call(self, call: "Call") -> AbstractContextManager[object]:
        """Held around one request to a cloud."""
        return nullcontext()

    def wait(self, reason: str, waiting_for: str) -> Callable[[], None]:
        """A wait has begun. Gives what to call when it ends."""
        return lambda: None


PROBE: ContextVar[Probe] = ContextVar("probe", default=Probe())  # noqa: B039  It has no state.
