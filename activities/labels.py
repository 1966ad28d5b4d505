"""Writing ownership labels on existing resources: adoption, protection, expiry and release."""

import asyncio
from functools import partial

from temporalio import activity

from moorage.activities.providers.registry import Registry
from moorage.activities.state.store import StateStore
from moorage.activities.support.context import context
from moorage.activities.support.polling import with_retries
from moorage.activities.support.write_polling import WritePoller
from moorage.decisions.classify import name_is_taken
from moorage.model.errors import CloudError
from moorage.model.messages import Done, LabelTask, LabelUpdate

_TIMEOUT = 3600
"""A cluster refuses changes for as long as a stockout holds it."""
_RESEND_AFTER = 60


@activity.defn
async def write_labels(task: LabelTask) -> Done:
    try:
        await _write_all(context().registry, context().store, task)
    except CloudError as error:
        return Done(error=error.info)
    return Done()


async def _write_all(registry: Registry, store: StateStore, task: LabelTask) -> None:
    """One failure does not keep the others from being labelled."""
    updates = task.updates + (await _the_rest(store, task) if task.only_expiry else [])
    jobs = (_write(registry, store, task, label_update) for label_update in updates)
    for result in await asyncio.gather(*jobs, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


async def _the_rest(store: StateStore, task: LabelTask) -> list[LabelUpdate]:
    """A stack expires only as a whole, so what the run skipped or kept gets the expiry too."""
    record, named = await store.read(task.stack), {each.ref.address for each in task.updates}
    expiry = {"expires": int(record.expires or 0) or None}
    return [
        LabelUpdate(ref=ref, ownership=ref.ownership.model_copy(update=expiry))
        for ref in record.refs("current", "retired", "kept")
        if ref.ownership and ref.address not in named
    ]


async def _write(
    registry: Registry, store: StateStore, task: LabelTask, label_update: LabelUpdate
) -> None:
    kind = await with_retries(partial(registry.open, label_update.ref.kind, task.identity))
    poller, sent = WritePoller(_TIMEOUT), False

    async def step() -> bool | None:
        nonlocal sent
        observed = await kind.observe(label_update.ref, None)
        if observed is None:
            return True
        present, ownership = observed.ref.ownership, label_update.ownership
        if task.only_expiry and ownership:
            if not present or (await store.read(task.stack)).expires != ownership.expires:
                return True
            ownership = present.model_copy(update={"expires": ownership.expires})
        if present == ownership:
            return True
        if present.stack != task.stack if present else label_update.ref.ownership is not None:
            taken = name_is_taken(observed.ref)
            raise CloudError(taken.class_, taken.message, taken.advice)
        if sent and poller.waited("sent") < _RESEND_AFTER:
            await poller.pause("making", f"the labels of `{observed.ref.name}` to read back")
        else:
            await kind.set_ownership(observed.ref, ownership)
            sent = True
            poller.restart("sent")
        return None

    await poller.until_written(step, registry.pending_writes, label_update.ref.address)
