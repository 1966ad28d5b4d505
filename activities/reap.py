"""Finding expired stacks by their labels alone."""

import time
from collections import defaultdict

from temporalio import activity

from moorage.activities.providers.discovery import Discovery
from moorage.activities.providers.registry import PROVIDERS, kinds_of, provider_of
from moorage.activities.support.context import context
from moorage.decisions.expiry import disagreement, expiry
from moorage.model.graph import CloudIdentity
from moorage.model.location import SearchScope
from moorage.model.messages import Expired, Reaping
from moorage.model.resource import ResourceRef


@activity.defn
async def find_expired(scope: SearchScope) -> Reaping:
    registry, now = context().registry, time.time()
    kinds = [k for each in PROVIDERS.values() if each.has_credentials for k in kinds_of(each)]
    discovery = Discovery(registry, CloudIdentity(simulated=registry.simulated), kinds)
    await discovery.search_clouds(scope, all_kinds=False)
    reaping = Reaping(warnings=[str(unread) for unread in discovery.unread])

    expired: dict[str, Expired] = {}
    for (stack, project, word), refs in sorted(_by_stack(discovery.refs).items()):
        expires = expiry(refs)
        if error := disagreement(refs, now):
            reaping.warnings.append(f"`{stack}` is kept: {error.message}")
        elif expires is not None and expires <= now:
            found = expired.setdefault(stack, Expired(stack=stack, expires=expires))
            found.expires = max(found.expires, expires)
            found.names = sorted([*found.names, *(ref.name for ref in refs)])
            found.search_scope |= SearchScope(places={word: [project] if project else scope[word]})
    reaping.stacks = list(expired.values())
    if discovery.unread and len(discovery.unread) == discovery.listings:
        reaping.error = discovery.unread[0].error
    return reaping


def _by_stack(refs: list[ResourceRef]) -> dict[tuple[str, str, str], list[ResourceRef]]:
    """A stack is its name together with its project, or with the worker's one account."""
    stacks = defaultdict(list)
    for ref in refs:
        assert ref.ownership
        word = provider_of(ref.kind).searches[0]
        stacks[ref.ownership.stack, ref.location.project, word].append(ref)
    return stacks
