"""Finding expired stacks by their labels alone."""

from collections import defaultdict

from moorage.activities.providers.discovery import take_census
from moorage.activities.providers.registry import Registry, cloud_of, kinds_of
from moorage.decisions.expiry import disagreement, expiry
from moorage.model.graph import Reach, Scope
from moorage.model.messages import Expired, Reaping
from moorage.model.resource import Handle


async def find_expired(registry: Registry, reach: Reach, now: float) -> Reaping:
    scope = Scope(simulated=registry.simulated)
    kinds = kinds_of("gcp") + kinds_of("aws")
    census = await take_census(registry, scope, reach, hint=None, kinds=kinds, other_kinds=False)
    reaping = Reaping(warnings=[str(unread) for unread in census.unread])

    expired: dict[str, Expired] = {}
    for (stack, project), handles in sorted(_by_stack(census.handles).items()):
        expires = expiry(handles)
        if why := disagreement(handles, now):
            reaping.warnings.append(f"`{stack}` is kept: {why.message}")
        elif expires is not None and expires <= now:
            found = expired.setdefault(stack, Expired(stack=stack, expires=expires))
            found.expires = max(found.expires, expires)
            found.names = sorted([*found.names, *(handle.name for handle in handles)])
            found.reach |= Reach(projects=[project]) if project else Reach(regions=reach.regions)
    reaping.stacks = list(expired.values())

    asked = sum(len(reach.projects if cloud_of(k) == "gcp" else reach.regions) for k in kinds)
    if census.unread and len(census.unread) == asked:
        reaping.fault = census.unread[0].fault
    return reaping


def _by_stack(handles: list[Handle]) -> dict[tuple[str, str], list[Handle]]:
    """A stack is its name together with its project, or with the worker's one AWS account."""
    stacks = defaultdict(list)
    for handle in handles:
        assert handle.mark
        stacks[handle.mark.stack, handle.where.get("project", "")].append(handle)
    return stacks
