"""Finding expired stacks by their labels alone."""

from collections import defaultdict

from moorage.activities.providers.discovery import discover
from moorage.activities.providers.registry import Registry, cloud_of, kinds_of
from moorage.decisions.expiry import disagreement, expiry
from moorage.model.graph import SearchScope, CloudIdentity
from moorage.model.messages import Expired, Reaping
from moorage.model.resource import ResourceRef


async def find_expired(registry: Registry, search_scope: SearchScope, now: float) -> Reaping:
    identity = CloudIdentity(simulated=registry.simulated)
    kinds = kinds_of("gcp") + kinds_of("aws")
    discovery = await discover(
        registry, identity, search_scope, hint=None, kinds=kinds, other_kinds=False
    )
    reaping = Reaping(warnings=[str(unread) for unread in discovery.unread])

    expired: dict[str, Expired] = {}
    for (stack, project), refs in sorted(_by_stack(discovery.refs).items()):
        expires = expiry(refs)
        if error := disagreement(refs, now):
            reaping.warnings.append(f"`{stack}` is kept: {error.message}")
        elif expires is not None and expires <= now:
            found = expired.setdefault(stack, Expired(stack=stack, expires=expires))
            found.expires = max(found.expires, expires)
            found.names = sorted([*found.names, *(ref.name for ref in refs)])
            found.search_scope |= (
                SearchScope(projects=[project])
                if project
                else SearchScope(regions=search_scope.regions)
            )
    reaping.stacks = list(expired.values())

    asked = sum(
        len(search_scope.projects if cloud_of(k) == "gcp" else search_scope.regions) for k in kinds
    )
    if discovery.unread and len(discovery.unread) == asked:
        reaping.error = discovery.unread[0].error
    return reaping


def _by_stack(refs: list[ResourceRef]) -> dict[tuple[str, str], list[ResourceRef]]:
    """A stack is its name together with its project, or with the worker's one AWS account."""
    stacks = defaultdict(list)
    for ref in refs:
        assert ref.ownership
        stacks[ref.ownership.stack, ref.where.get("project", "")].append(ref)
    return stacks
