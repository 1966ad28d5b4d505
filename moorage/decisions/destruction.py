"""The one check that every delete, shrink and prune must pass.

It is given a fresh observation, because another install may have changed the labels since this
one last looked. activities/destroy/gate.py is the only code that acts on its answer.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from moorage.model.authority import Authority
from moorage.model.errors import Fault, fault
from moorage.model.resource import Change, Handle, Seen

SEE_THE_PLAN = "Run `moorage up` again to see the new plan."


@dataclass(frozen=True)
class Approval:
    """A person approved a plan."""

    fields: Collection[str] | None = None
    """The changes that the plan showed. None if it showed the loss of the whole resource."""
    lifts_protection: bool = False
    """The plan saw that it was protected, and the stack file said `protect: false`."""


@dataclass(frozen=True)
class Abandonment:
    """A run gave up on an attempt, or on an attempt to grow."""

    winners: Sequence[Seen] = ()
    cancelled: bool = False
    """A person cancelled the run that made it."""


@dataclass(frozen=True)
class Expiry:
    now: float


@dataclass(frozen=True)
class Preemption:
    terms: str
    """What the preemptor takes the resource to have agreed to."""
    down_to: int


@dataclass(frozen=True)
class Policy:
    """An autoscaler, with the lower bound that was last applied."""

    least: int


Grounds = Approval | Abandonment | Expiry | Preemption | Policy


def authorize(seen: Seen, change: Change | None, grounds: Sequence[Grounds]) -> Authority | Fault:
    """The authority for a change that is not harmless or, with None, for deleting it; or why not.

    `protect` overrides every authority. It guards what has worked, so it does not stop an attempt
    that never delivered from being cleared away, nor a spare racer whose winner is protected.
    """
    rulings = [_rule(seen, change, each) for each in grounds]
    granted = [ruling for ruling in rulings if not isinstance(ruling, Fault)]
    if _is_protected(seen, change) and not any(_escapes_protection(seen, g) for g in grounds):
        return protected(seen.handle, "shrunk or pruned" if change else "deleted")
    return next(iter([*granted, *rulings]), _unapproved(seen, change))


def protected(handle: Handle, verb: str) -> Fault:
    advice = "Set `protect: false` on it, or let it go with `moorage release`."
    return fault("denied", f"`{handle.name}` is protected, so it is not {verb}", advice)


def _rule(seen: Seen, change: Change | None, grounds: Grounds) -> Authority | Fault:
    name, mark = seen.handle.name, seen.handle.mark
    match grounds:
        case Approval(fields):
            shown = fields is None or (change is not None and change.field in fields)
            return "approval" if shown else _unapproved(seen, change)
        case Abandonment():
            return _rule_on_attempt(seen, grounds)
        case Expiry(now):
            if change is None and mark and mark.expires and mark.expires <= now:
                return "expiry"
            return fault("conflict", f"the labels of `{name}` do not say that it has expired")
        case Preemption(terms, down_to):
            if terms and mark and mark.yields == terms and _leaves(change, down_to):
                return "preemption"
            return fault("denied", f"the labels of `{name}` no longer say that it yields")
        case Policy(least):
            if _leaves(change, least):
                return "policy"
            return fault("denied", f"`{name}` may not go below {least}")


def _rule_on_attempt(seen: Seen, grounds: Abandonment) -> Authority | Fault:
    if _winners(seen, grounds):
        return "lost_race"
    if seen.is_short or not seen.in_use:
        return "never_delivered"
    if grounds.cancelled and not seen.inherits:
        return "cancel"
    if grounds.cancelled:
        return fault("conflict", "it has taken over objects that the cancelled run did not make")
    return fault("conflict", "it is in use, and nothing else runs in its place")


def _winners(loser: Seen, grounds: Abandonment) -> list[Seen]:
    """Those that work, and run all their machines or at least as many as the loser."""
    return [
        winner
        for winner in grounds.winners
        if winner.delivered and winner.phase in ("ready", "pending")
        if winner.running >= min(winner.size, loser.running)
    ]


def _is_protected(seen: Seen, change: Change | None) -> bool:
    mark = seen.handle.mark
    return bool(mark and mark.protect) and (change is None or change.destroys)


def _escapes_protection(seen: Seen, grounds: Grounds) -> bool:
    if isinstance(grounds, Abandonment):
        spare = any(_is_protected(winner, None) for winner in _winners(seen, grounds))
        return spare or not seen.delivered
    return isinstance(grounds, Approval) and grounds.lifts_protection


def _leaves(change: Change | None, least: int) -> bool:
    """Whether the change is a new size of at least so many, or only a change of bounds."""
    if change is None or change.deletes:
        return False
    return not change.destroys or change.after >= least


def _unapproved(seen: Seen, change: Change | None) -> Fault:
    what = f"a change of {change.field}" if change else f"deleting `{seen.handle.name}`"
    return fault("invalid", f"the plan did not foresee {what}, which needs approval", SEE_THE_PLAN)
