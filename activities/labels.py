"""Writing marks on what already exists: adoption, protection, expiry and release."""

import asyncio
from functools import partial

from moorage.activities.providers.registry import Registry
from moorage.activities.state.store import Records
from moorage.activities.support.polling import Waiter, patiently
from moorage.decisions.classify import name_is_taken
from moorage.model.errors import CloudError
from moorage.model.messages import Marking, MarkTask

_TIMEOUT = 3600
"""A cluster refuses changes for as long as a stockout holds it."""
_RESEND_AFTER = 60


async def mark_all(registry: Registry, records: Records, task: MarkTask) -> None:
    """One failure does not keep the others from being marked."""
    markings = task.markings + (await _the_rest(records, task) if task.only_expiry else [])
    jobs = (_mark(registry, records, task, marking) for marking in markings)
    for result in await asyncio.gather(*jobs, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


async def _the_rest(records: Records, task: MarkTask) -> list[Marking]:
    """A stack expires only as a whole, so what the run skipped or kept gets the expiry too."""
    record, named = await records.read(task.stack), {each.handle.address for each in task.markings}
    expiry = {"expires": int(record.expires or 0) or None}
    return [
        Marking(handle=handle, mark=handle.mark.model_copy(update=expiry))
        for handle in record.handles("current", "retired", "kept")
        if handle.mark and handle.address not in named
    ]


async def _mark(registry: Registry, records: Records, task: MarkTask, marking: Marking) -> None:
    kind = await patiently(partial(registry.open, marking.handle.kind, task.scope))
    waiter, sent = Waiter(_TIMEOUT), False

    async def step() -> bool | None:
        nonlocal sent
        seen = await kind.observe(marking.handle, None)
        if seen is None:
            return True
        present, mark = seen.handle.mark, marking.mark
        if task.only_expiry and mark:
            if not present or (await records.read(task.stack)).expires != mark.expires:
                return True
            mark = present.model_copy(update={"expires": mark.expires})
        if present == mark:
            return True
        if present.stack != task.stack if present else marking.handle.mark is not None:
            taken = name_is_taken(seen.handle)
            raise CloudError(taken.class_, taken.message, taken.advice)
        if sent and waiter.waited("sent") < _RESEND_AFTER:
            await waiter.pause("making", f"the mark on `{seen.handle.name}` to read back")
        else:
            await kind.mark(seen.handle, mark)
            sent = True
            waiter.restart("sent")
        return None

    await waiter.until_settled(step, registry.strays, marking.handle.address)
