"""Sorting what the cloud holds for one key: what to keep, resume, clear away or ask about."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from moorage.contracts.blueprint import Node
from moorage.contracts.faults import Fault, fault
from moorage.contracts.tasks import Finding
from moorage.contracts.things import Handle, Mark, Seen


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
        else:
            finding.losers.append(seen.handle)

    after = max((seen.handle.generation for seen in working), default=1 if current else 0) + 1
    finding.generation = max([after, *(handle.generation for handle in finding.resumable)])
    if current:
        finding.mark = _wanted_mark(node, evidence.stack, current.handle.mark)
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


def _rank(seen: Seen, evidence: Evidence) -> tuple[bool, bool, bool, int, int, float, str]:
    gpus_inside = sum(tenant.handle.gpus for tenant in _tenants(seen, evidence))
    return (
        not seen.fits,
        seen.phase == "failed",
        seen.handle.address not in evidence.recorded,
        -seen.handle.generation,
        -gpus_inside,
        *first_delivered(seen),
    )


def _is_spare_racer(node: Node, seen: Seen, winner: Seen, evidence: Evidence) -> bool:
    """It filled after the winner, in a race whose record is lost.

    With a record, a filled stranger is rather another install's winner, and is not ours to drop.
    """
    raced = node.strategy.race > 1 or node.strategy.patience is not None or not node.redeploys
    return (
        raced
        and not evidence.recorded
        and seen.handle.generation == winner.handle.generation
        and first_delivered(winner) < first_delivered(seen)
        and not _tenants(seen, evidence)
        and not (seen.handle.mark and seen.handle.mark.adopted)
    )


def _tenants(host: Seen, evidence: Evidence) -> list[Seen]:
    inside = (tenant for tenant in evidence.tenants if host.handle.holds(tenant.handle))
    return [tenant for tenant in inside if is_working(tenant, ())]


def _wanted_mark(node: Node, stack: str, present: Mark | None) -> Mark:
    mark = present or Mark(stack=stack, key=node.key, adopted=True)
    return mark.model_copy(update={"key": node.key, "protect": is_protected(node, present)})
