"""Whether this worker's credentials work."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial

from moorage.activities.providers.registry import Registry
from moorage.activities.support.polling import patiently
from moorage.model.errors import CloudError
from moorage.model.graph import Scope
from moorage.model.messages import Access, Checkup

_LIMIT = 5


async def check_up(environ: Mapping[str, str], clouds: Sequence[str], worker: str) -> Checkup:
    registry = Registry(environ)  # The worker's own remembers credentials that may have expired.
    access = await asyncio.gather(*(_access(registry, cloud) for cloud in clouds))
    return Checkup(worker=worker, access=access)


async def _access(registry: Registry, name: str) -> Access:
    cloud = await asyncio.to_thread(registry.cloud, name)
    identify = partial(cloud.identify, Scope(simulated=registry.simulated), [])
    try:
        return Access(cloud=name, scope=await patiently(identify, _LIMIT))
    except CloudError as error:
        return Access(cloud=name, fault=error.fault)
