"""A worker's log: one JSON object a line."""

import asyncio
import json
import logging
import time
from datetime import UTC, datetime
from typing import Any

from temporalio import activity, worker
from temporalio.service import RPCError

from moorage.activities.providers.registry import WrongWorld
from moorage.activities.support.secrets import Secrets
from moorage.model.references import map_text
from moorage.runtime.errors import Unavailable
from moorage.runtime.telemetry import current_ids

_log = logging.getLogger(__name__)


def log_as_json(level: str, secrets: Secrets) -> None:
    """To standard error. The SDKs stay at warnings or above, as below that they log requests."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines(secrets))
    handler.setLevel(level.upper())
    logging.getLogger().addHandler(handler)
    logging.getLogger("moorage").setLevel(logging.INFO)


class ActivityLog(worker.Interceptor):
    """Logs the end of each activity."""

    def __init__(self) -> None:
        logging.getLogger("temporalio.activity").addFilter(_is_worth_logging)

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Entries(next)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """The SDK logs a traceback for each waiting activity whose workflow has ended without it."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


class _Entries(worker.ActivityInboundInterceptor):
    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        began, info = time.monotonic(), activity.info()
        result = await super().execute_activity(input)
        if not info.is_local:
            error = getattr(result, "error", None)
            outcome = f"{error.class_}: {error.message}" if error else "done"
            _log.info("%s after %.1fs: %s", info.activity_type, time.monotonic() - began, outcome)
        return result


def _is_no_bug(error: BaseException) -> bool:
    """Temporal retries all of these. The SDK takes a busy machine's pause for a deadlock."""
    is_pause = type(error).__name__.endswith("DeadlockError")  # Its classes are private.
    return is_pause or isinstance(error, Unavailable | RPCError | WrongWorld)


class JsonLines(logging.Formatter):
    def __init__(self, secrets: Secrets) -> None:
        super().__init__()
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **current_ids(),
        }
        if activity.in_activity():
            info = activity.info()
            entry |= {"workflow_id": info.workflow_id or "", "activity": info.activity_type}
        if record.exc_info and (error := record.exc_info[1]):
            entry["exception"] = (
                str(error) or type(error).__name__
                if _is_no_bug(error)
                else self.formatException(record.exc_info)
            )
        return json.dumps(map_text(entry, self._secrets.hide))
