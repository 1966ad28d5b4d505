"""How a stack stands: its stored report, or that report after a look at the cloud."""

import time
import uuid
from datetime import timedelta

from temporalio.client import WorkflowFailureError
from temporalio.service import RPCError

from moorage.decisions.summaries import as_stored
from moorage.model.ids import memo
from moorage.model.report import Report
from moorage.runtime.client.session import Session

_PATIENCE = timedelta(seconds=60)


async def current_report(session: Session, stored: Report, *, cached: bool) -> Report:
    """It resumes no write. If the pools cannot be read, it gives the stored report and says so."""
    if cached or not stored.pools:
        return as_stored(stored, time.time())
    try:
        report: Report = await session.client.execute_workflow(
            "Status",
            stored.stack,
            id=f"{stored.stack}/status-{uuid.uuid4().hex[:6]}",
            task_queue=session.private_queue(),
            result_type=Report,
            memo=memo(),
            execution_timeout=_PATIENCE,
        )
    except (WorkflowFailureError, RPCError) as error:
        cause = f"no worker finished the look: {error.__cause__ or error}"
        return as_stored(stored, time.time(), {"its pools": cause})
    return report.model_copy(update={"decisions": stored.decisions})
