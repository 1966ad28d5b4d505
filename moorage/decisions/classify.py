"""Sorting what the cloud holds for one key: what to keep, resume, clear away or ask about."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from moorage.model.errors import Fault, fault
from moorage.model.graph import Node
from moorage.model.messages import Finding
from moorage.model.resource import Handle, Mark, Seen


@dataclass(frozen=True)
class Evidence:
    stack: str
    seen: Sequence[Seen]
    homes: Sequence[Handle] = ()
    recorded: Collection[str] = ()
    """The addresses that the record calls current."""
    keys: Collection[str] = ()
    """Every key in the stack file."""
    tenants: Sequence[Seen] = field(default=())
    """The stack's own things that live in any of `seen`."""
    unfinished: Collection[str] = ()
    """The addresses of this install's own attempts, which no run has called current."""


def first_delivered(seen: Seen) -> tuple[float, str]:
    """An order that two installs agree on without talking, as it comes from the cloud alone."""
    return (seen.delivered_at or float("inf"), seen.handle.address)


def is_protected(node: Node | None, mark: Mark | None) -> bool:
    if node and node.protect is not None:
        return node.protect
    if node:
        return mark.adopted if mark else node.adopt
    return bool(mark and mark.protect)


def triage(node: Node, evidence: Evidence, *, replace: bool) -> Finding:
    homes = {home.address for home in evidence.homes}
    own = [seen for seen in evidence.seen if _is_own(seen, node, evidence, homes)]
    foreign = [seen for seen in evidence.seen if seen not in own and seen.handle.address in homes]
    working = [seen for seen in own if is_working(seen, evidence.recorded)]
    # With a winner beside it, a failed thing that partly runs is a loser. Alone, it may be all
    # that someone has left.
    working = working or [seen for seen in own if seen.partly_running]

    current = min(working, key=lambda seen: _rank(seen, evidence), default=None)
    if current is None and foreign:
        if node.adopt and foreign[0].handle.mark is None:
            current = foreign[0]
        elif node.adopt or foreign[0].handle.address == evidence.homes[0].address:
            return Finding(fault=name_is_taken(foreign[0].handle))

    finding = Finding(current=current, needs=node.needs)
    stays = current is not None and current.can_stay and not replace
    for seen in own:
        if seen is current:
            continue
        if seen in working:
            spare = current is not None and _is_spare_racer(node, seen, current, evidence)
            (finding.losers if spare else finding.retired).append(seen.handle)
        elif seen.phase == "pending" and seen.fits and not stays:
            finding.resumable.append(seen.handle)
            finding.side_effects += [change for change in seen.changes if change.destroys]
        else:
            finding.losers.append(seen.handle)

    after = max((seen.handle.generation for seen in working), default=1 if current else 0) + 1
    finding.generation = max([after, *(handle.generation for handle in finding.resumable)])
    if current:
        finding.mark = _wanted_mark(node, evidence.stack, current.handle.mark)
        finding.movable = stays and _was_moving(current, own, evidence)
    return finding


def is_working(seen: Seen, recorded: Collection[str]) -> bool:
    """Whether giving it up needs consent."""
    if seen.phase == "deleting":
        return False
    guarded = bool(seen.handle.mark and seen.handle.mark.adopted)
    return seen.phase == "ready" or seen.delivered or guarded or seen.handle.address in recorded


def name_is_taken(handle: Handle) -> Fault:
    if handle.mark:
        owner = f"`{handle.mark.key}` of the stack `{handle.mark.stack}`"
        advice = "Give it another name, or have that stack release it first."
        return fault("already_exists", f"`{handle.name}` exists and belongs to {owner}", advice)
    advice = "Give it another name, or set `adopt: true` to take it over."
    return fault("already_exists", f"`{handle.name}` exists and is not this stack's", advice)


def _is_own(seen: Seen, node: Node, evidence: Evidence, homes: Collection[str]) -> bool:
    mark = seen.handle.mark
    if mark is None or mark.stack != evidence.stack:
        return False
    key_was_renamed = mark.key not in evidence.keys and seen.handle.address in homes
    return mark.key == node.key or key_was_renamed


def _rank(seen: Seen, evidence: Evidence) -> tuple[object, ...]:
    """Of the clusters that one run made in several regions, the one with the GPUs comes first."""
    recorded = [each for each in evidence.seen if each.handle.address in evidence.recorded]
    return (
        not seen.fits,
        seen.phase == "failed",
        all(each.handle.generation != seen.handle.generation for each in recorded),
        -seen.handle.generation,
        *(-gpus for gpus in _gpus_inside(seen, evidence)),
        seen not in recorded,
        *first_delivered(seen),
    )


def _gpus_inside(host: Seen, evidence: Evidence) -> tuple[int, int]:
    """Those that have been delivered, and those on their way with no sign of a shortage."""
    inside = [tenant for tenant in evidence.tenants if host.handle.holds(tenant.handle)]
    coming = [tenant for tenant in inside if tenant.phase == "pending" and tenant.fault is None]
    delivered = _tenants(host, evidence)
    return sum(each.handle.gpus for each in delivered), sum(each.handle.gpus for each in coming)


def _is_spare_racer(node: Node, seen: Seen, winner: Seen, evidence: Evidence) -> bool:
    """It lost a race that no run saw to its end.

    With a record, a filled stranger is rather another install's winner, and is not ours to drop.
    """
    raced = node.strategy.race > 1 or node.strategy.patience is not None or not node.redeploys
    ours = not {seen.handle.address, winner.handle.address}.isdisjoint(evidence.unfinished)
    beaten = first_delivered(winner) < first_delivered(seen) or any(_gpus_inside(winner, evidence))
    return (
        raced
        and (ours or not evidence.recorded)
        and seen.handle.generation == winner.handle.generation
        and (beaten or seen.handle.address in evidence.unfinished)
        and not _tenants(seen, evidence)
        and not (seen.handle.mark and seen.handle.mark.adopted)
    )


def _was_moving(current: Seen, own: Sequence[Seen], evidence: Evidence) -> bool:
    """Whether a run made it in more than one place, and nothing works in it yet."""
    places = [seen for seen in own if seen.handle.generation == 1]
    return current in places and len(places) > 1 and not _tenants(current, evidence)


def _tenants(host: Seen, evidence: Evidence) -> list[Seen]:
    inside = (tenant for tenant in evidence.tenants if host.handle.holds(tenant.handle))
    return [tenant for tenant in inside if is_working(tenant, ())]


def _wanted_mark(node: Node, stack: str, present: Mark | None) -> Mark:
    mark = present or Mark(stack=stack, key=node.key, adopted=True)
    said = {"key": node.key, "protect": is_protected(node, present), "yields": node.yield_terms}
    return mark.model_copy(update=said)
