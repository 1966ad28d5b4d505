"""What puts off a move that nothing forces."""

from moorage.activities.providers.registry import Registry
from moorage.model.resource import ResourceRef


async def postponement(registry: Registry, pool: ResourceRef) -> str:
    """Why the pool's pods should not be moved now, or nothing. It raises no `CloudError`."""
    raise NotImplementedError
