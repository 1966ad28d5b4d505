"""Gives every activity the worker's connections, and sends its heartbeats."""

import asyncio
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from temporalio import activity, worker
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from moorage.activities.providers.registry import Registry, WrongWorld
from moorage.activities.state.store import StateStore
from moorage.activities.support.rate_limit import SHARED_TURNS
from moorage.model.base import Data
from moorage.model.messages import Checkpoint

D = TypeVar("D", bound=Data)

_BEATS_PER_TIMEOUT = 5
_TRIES_ON_A_BUG = 4


@dataclass
class Context:
    registry: Registry
    store: StateStore
    """Unlike `activity.client()`, its client signs what it sends to an embedded server."""
    embedded: bool
    heartbeat_details: list[Data] = field(default_factory=list)


_CONTEXT: ContextVar[Context] = ContextVar("context")


def context() -> Context:
    return _CONTEXT.get()


def resume_from(first: D) -> D:
    """The checkpoint that the last try left, or `first`. Every heartbeat carries it from now on."""
    details = activity.info().heartbeat_details
    checkpoint = type(first).model_validate(details[0]) if details else first
    context().heartbeat_details[:] = [checkpoint]
    return checkpoint


class ActivityContext(worker.Interceptor):
    def __init__(self, registry: Registry, store: StateStore, *, embedded: bool) -> None:
        self._registry, self._store, self._embedded = registry, store, embedded

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Inbound(next, Context(self._registry, self._store, self._embedded))


class _Inbound(worker.ActivityInboundInterceptor):
    def __init__(self, next: worker.ActivityInboundInterceptor, context: Context) -> None:
        super().__init__(next)
        self._context = context

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        _CONTEXT.set(self._context)
        if not self._context.embedded:  # Embedded commands may each have an account of their own.
            SHARED_TURNS.set(self._context.store.ask_for_turn)
        heartbeats = asyncio.create_task(self._beat())
        try:
            return await super().execute_activity(input)
        except (ApplicationError, RPCError, WrongWorld):
            raise
        except Exception as error:
            # A bug of our own would otherwise be retried for ever, and look like a hang.
            checkpoints = (e for e in self._context.heartbeat_details if isinstance(e, Checkpoint))
            cloud_retries = max((each.ended_attempt for each in checkpoints), default=0)
            if activity.info().attempt - cloud_retries < _TRIES_ON_A_BUG:
                raise
            raise ApplicationError(repr(error), type="internal", non_retryable=True) from error
        finally:
            heartbeats.cancel()

    async def _beat(self) -> None:
        while timeout := activity.info().heartbeat_timeout:
            await asyncio.sleep(timeout.total_seconds() / _BEATS_PER_TIMEOUT)
            activity.heartbeat(*self._context.heartbeat_details)
