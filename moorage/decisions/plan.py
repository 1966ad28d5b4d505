"""From what was found to the step that a run would take."""

from moorage.decisions.classify import is_protected
from moorage.decisions.destruction import protected
from moorage.model.errors import Fault, fault
from moorage.model.graph import Node
from moorage.model.messages import Finding
from moorage.model.plan import Step
from moorage.model.resource import Change, Handle, Mark, Seen
from moorage.model.state import Entry


def plan_step(
    node: Node,
    finding: Finding,
    *,
    entry: Entry | None = None,
    replace: bool = False,
    unsettled: str | None = None,
) -> Step:
    """`unsettled` is a resource still to be made whose outputs this one uses."""
    step = Step(key=node.key, kind=node.kind, action="create", removes=finding.retired)
    if finding.fault:
        step.action, step.error = "unknown", finding.fault
    elif finding.current:
        _compare(step, node, finding, finding.current, replace, unsettled)
    elif finding.resumable:
        step.action, step.reason = "wait", "an earlier run began making it"
    elif entry:
        step.reason = "it was deleted outside moorage"
    elif finding.warnings:
        step.reason = "it was not found, but not every place could be read"

    if finding.side_effects and not finding.fault:
        step.changes, step.needs_consent = [*step.changes, *finding.side_effects], True
    moved = step.action in ("create", "update", "replace") and not (replace or unsettled)
    step.drift = moved and entry is not None and entry.digest == node.digest
    step.needs_consent |= bool(step.removes)
    if finding.current and step.action == "replace":
        step.error = _protection(node, [finding.current.handle], "replaced")
    elif finding.current and any(change.destroys for change in step.changes):
        step.error = _protection(node, [finding.current.handle], "shrunk or pruned")
    step.error = step.error or _protection(node, step.removes, "deleted")
    return _mind_lodgers(step, finding)


def plan_removal(key: str, kind: str, node: Node | None, finding: Finding, reason: str) -> Step:
    """For a key that left the file, or for any key in a `down`."""
    if finding.fault:
        return Step(key=key, kind=kind, action="unknown", error=finding.fault)
    if finding.unlabelled:
        why = labels_are_gone(finding.unlabelled[0])
        return Step(key=key, kind=kind, action="unknown", removes=finding.retired, error=why)
    if not finding.retired:
        return Step(key=key, kind=kind, action="none")
    step = Step(
        key=key,
        kind=kind,
        action="delete",
        name=", ".join(handle.name for handle in finding.retired),
        reason=reason,
        needs_consent=True,
        removes=finding.retired,
        error=_protection(node, finding.retired, "deleted"),
    )
    return _mind_lodgers(step, finding)


def labels_are_gone(handle: Handle) -> Fault:
    """Another install may have released it, so it is neither deleted nor called deleted."""
    assert handle.mark
    labels = ", ".join(f"{name}={value}" for name, value in handle.mark.labels().items())
    return fault(
        "denied",
        f"`{handle.name}` still exists, but no longer has this stack's ownership labels",
        f"Put them back ({labels}), delete it by hand, or forget it with "
        f"`moorage release {handle.mark.stack} {handle.key}`.",
    )


def _mind_lodgers(step: Step, finding: Finding) -> Step:
    for lodger in finding.lodgers:
        if lodger.mark:
            message = f"it holds `{lodger.name}` of the stack `{lodger.mark.stack}`"
            step.error = step.error or fault("denied", message, "Take that stack down first.")
    if unmarked := [f"`{lodger.name}`" for lodger in finding.lodgers if not lodger.mark]:
        names = f"{', '.join(unmarked)}, which no stack owns"
        if finding.must_be_empty:
            refusal = fault("denied", f"it holds {names}", "Delete or adopt what it holds first.")
            step.error = step.error or refusal
        else:
            step.takes_along = [lodger.name for lodger in finding.lodgers if not lodger.mark]
            step.reason = "; ".join(filter(None, [step.reason, f"{names}, would go with it"]))
    return step


def _compare(
    step: Step, node: Node, finding: Finding, seen: Seen, replace: bool, unsettled: str | None
) -> None:
    step.name, step.note = seen.handle.name, seen.note
    step.changes = seen.changes + _mark_changes(seen.handle.mark, finding.mark)
    if reason := _why_replace(node, seen, replace, unsettled):
        step.action, step.reason, step.needs_consent = "replace", reason, True
        in_place = node.can_redeploy(seen)
        step.deletes_first = finding.name_taken and not in_place
        if finding.name_taken and in_place:
            step.reason += "; in its region it keeps its name, and serves meanwhile"
    elif unsettled:
        step.action, step.needs_consent = "update", True
        step.reason = f"it uses outputs of `{unsettled}`, so it may change or be replaced"
    else:
        step.needs_consent = any(change.effect != "harmless" for change in step.changes)
        if seen.handle.mark is None:
            step.action = "adopt"
            # What the file leaves out, someone else put there, and may still want.
            step.needs_consent |= any(change.after is None for change in step.changes)
        elif step.changes:
            step.action = "update"
        elif seen.phase == "pending":
            step.action, step.reason = "wait", f"waiting for {seen.waiting_for}"
        else:
            step.action = "none"


def _why_replace(node: Node, seen: Seen, replace: bool, unsettled: str | None) -> str:
    if seen.phase == "failed":
        return f"it has failed: {seen.fault.message}" if seen.fault else "it has failed"
    if not seen.fits:
        fields = ", ".join(change.field for change in seen.changes if change.effect == "replace")
        return f"a change of {fields} needs a new one"
    if unsettled and unsettled == node.parent:
        return f"`{unsettled}` is being made anew"
    return "--replace asked for it" if replace else ""


def _mark_changes(before: Mark | None, after: Mark | None) -> list[Change]:
    if before is None or after is None:
        return []
    was, now = before.model_dump(), after.model_dump()
    return [
        Change(field=name, before=was.get(name), after=now.get(name))
        for name in ("key", "protect", "yields")
        if was.get(name) != now.get(name)
    ]


def _protection(node: Node | None, handles: list[Handle], verb: str) -> Fault | None:
    """A file that merely lacks `protect` may be an old copy, so it cannot lift it and destroy."""
    lifted = node is not None and node.protect is False
    for handle in handles:
        if is_protected(node, handle.mark) or (handle.mark and handle.mark.protect and not lifted):
            return protected(handle, verb)
    return None
