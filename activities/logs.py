"""The activity behind `logs`."""

import asyncio
from functools import partial

from temporalio import activity

from moorage.activities.providers.capabilities import HasLogs
from moorage.activities.providers.registry import WrongWorld
from moorage.activities.support.context import context
from moorage.activities.support.polling import with_retries
from moorage.decisions.logs import page_of
from moorage.model.candidate import Candidate
from moorage.model.errors import CloudError, error_info
from moorage.model.graph import CloudIdentity
from moorage.model.location import Location
from moorage.model.logs import LogPage, LogsTask
from moorage.model.resource import ResourceRef


@activity.defn
async def read_logs(task: LogsTask) -> LogPage:
    record = await context().store.read(task.stack)
    refs = record.refs("current", "attempt", "retired", "kept", key=task.key)
    if not (refs := refs or await _last_attempts(task)):
        advice = f"`moorage status {task.stack}` says why"
        return LogPage(error=error_info("not_found", f"`{task.key}` does not exist now", advice))
    try:
        pages = await asyncio.gather(*(_read(ref, record.identity, task) for ref in refs))
    except CloudError as error:
        return LogPage(error=error.info)
    except WrongWorld as error:
        return LogPage(error=error_info("invalid", str(error)))
    read = LogPage(
        lines=[line for page in pages for line in page.lines],
        warnings=[warning for page in pages for warning in page.warnings],
        error=next((page.error for page in pages if page.error), None),
    )
    return page_of(read, task)


async def _read(ref: ResourceRef, identity: CloudIdentity, task: LogsTask) -> LogPage:
    adapter = await with_retries(partial(context().registry.open, ref.kind, identity))
    if not isinstance(adapter, HasLogs):
        message = f"`{task.key}` is a {ref.kind}, which has no logs"
        raise CloudError("invalid", message, "name a manifest or an endpoint")
    return await with_retries(partial(adapter.logs, ref, task))


async def _last_attempts(task: LogsTask) -> list[ResourceRef]:
    """An endpoint that never started has been deleted, and its log says why it failed."""
    report = await context().store.report(task.stack)
    if not (status := report.resources.get(task.key) if report else None):
        return []
    tried = dict.fromkeys(
        (each.name, Candidate.model_validate(each.candidate).region) for each in status.attempts
    )
    return [
        ResourceRef(kind=status.kind, name=name, location=Location(region=region))
        for name, region in tried
        if name and region
    ]
