"""A resource's candidates, after pre-flight, in the order in which to try them."""

import time
from functools import partial

from moorage.activities.providers.desired import desired_from
from moorage.activities.providers.registry import Registry
from moorage.activities.state.store import StateStore
from moorage.activities.support.polling import with_retries
from moorage.decisions.stockouts import reorder
from moorage.model.errors import CloudError
from moorage.model.messages import Offerings, OfferingsTask

_LIMIT = 120


async def choose(registry: Registry, store: StateStore, task: OfferingsTask) -> Offerings:
    resource = task.resource
    try:
        kind = await with_retries(partial(registry.open, resource.node.kind, resource.identity))
        desired = desired_from(resource, registry.secrets)
        options = await with_retries(partial(kind.options, desired, task.generation), _LIMIT)
    except CloudError as error:
        return Offerings(error=error.info)
    choices = Offerings(options=options, first=options[0].ref.candidate if options else {})
    if len(options) > 1 and not task.as_written:
        choices.options = reorder(options, await store.stockouts(), time.time())
    if any(offering.refusal and offering.refusal.class_ == "quota" for offering in options):
        choices.crowded = bool((await store.read(resource.stack)).crowding(resource.node.kind))
    return choices
