"""A resource's candidates, after pre-flight, in the order in which to try them."""

import time
from functools import partial

from moorage.activities.providers.desired import wanted_from
from moorage.activities.providers.registry import Registry
from moorage.activities.state.store import Records
from moorage.activities.support.polling import patiently
from moorage.decisions.stockouts import reorder
from moorage.model.errors import CloudError
from moorage.model.messages import Choices, ChoicesTask

_LIMIT = 120


async def choose(registry: Registry, records: Records, task: ChoicesTask) -> Choices:
    want = task.want
    try:
        kind = await patiently(partial(registry.open, want.node.kind, want.scope))
        wanted = wanted_from(want, registry.secrets)
        options = await patiently(partial(kind.options, wanted, task.generation), _LIMIT)
    except CloudError as error:
        return Choices(fault=error.fault)
    choices = Choices(options=options, first=options[0].handle.candidate if options else {})
    if len(options) > 1 and not task.as_written:
        choices.options = reorder(options, await records.stockouts(), time.time())
    if any(option.refusal and option.refusal.class_ == "quota" for option in options):
        choices.crowded = bool((await records.read(want.stack)).crowding(want.node.kind))
    return choices
