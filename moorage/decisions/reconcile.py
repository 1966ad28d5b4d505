"""What a run that a timer started may do. Nobody is there to approve anything."""

from moorage.decisions.groups import Nodes, users
from moorage.model.graph import Watch
from moorage.model.messages import PlanResult
from moorage.model.plan import Plan
from moorage.model.state import Record


def due_keys(record: Record, now: float) -> set[str]:
    """The resources whose desired state has changed by itself, as at the end of a `hold`."""
    return {key for key, entry in record.entries.items() if entry.revisit and entry.revisit <= now}


def repairs(plan: Plan, due: set[str], watch: Watch | None) -> set[str]:
    """The keys to apply. Whatever needs approval is left, and reported as drift."""
    return {
        step.key
        for step in plan.pending
        if step.action in ("create", "update") and not (step.needs_consent or plan.errors)
        if step.key in due or (watch and watch.repair)
    }


def keep_keys(planned: PlanResult, nodes: Nodes) -> set[str]:
    """The keys that move, and those that must follow because they use their outputs."""
    moving = {key for key, each in planned.states.items() if each.action.move or each.moved_from}
    following = {user for key in moving for user in users(nodes, key)}
    return {
        step.key
        for step in planned.plan.pending
        if step.key in moving or (step.key in following and step.action == "update")
        if not (step.error or step.needs_consent)
    }


def has_expired(planned: PlanResult, now: float) -> bool:
    """A stack of which nothing is left has no expiry label either, and counts as expired."""
    return not planned.plan.steps if planned.expires is None else planned.expires <= now
