"""Whether this worker's credentials work."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial

from moorage.activities.providers.registry import Registry
from moorage.activities.support.polling import with_retries
from moorage.model.errors import CloudError
from moorage.model.graph import CloudIdentity
from moorage.model.messages import Access, Diagnosis

_LIMIT = 5


async def check_up(environ: Mapping[str, str], clouds: Sequence[str], worker: str) -> Diagnosis:
    registry = Registry(environ)  # The worker's own remembers credentials that may have expired.
    access = await asyncio.gather(*(_access(registry, cloud) for cloud in clouds))
    return Diagnosis(worker=worker, access=access)


async def _access(registry: Registry, name: str) -> Access:
    cloud = await asyncio.to_thread(registry.cloud, name)
    identify = partial(cloud.identify, CloudIdentity(simulated=registry.simulated), [])
    try:
        return Access(cloud=name, identity=await with_retries(identify, _LIMIT))
    except CloudError as error:
        return Access(cloud=name, error=error.info)
