"""How news changes a stack's record. Stored histories replay through this: docs/upgrading.md."""

from datetime import UTC, datetime

from moorage.decisions import roles
from moorage.decisions.backoff import refund_interval
from moorage.model import autoscaling
from moorage.model.errors import fault
from moorage.model.preemption import Override
from moorage.model.report import Kept, Leftover, Report, Row
from moorage.model.state import Ending, Keeping, Post, Progress, Thing

_WARN_AHEAD = 3600
_DESTROYED_KEPT = 1000


def apply_post(state: Keeping, news: Post, now: float) -> None:
    record = state.record
    if news.intent:
        record.scope, record.reach = news.intent.scope, record.reach | news.intent.reach
        state.webhook = news.intent.webhook or (state.webhook if news.intent.deleting else None)
        _set_expiry(state, news.intent.expires)
        if news.intent.mandate:
            roles.extend_mandate(record, news.intent.mandate)
    holder = state.runs[0].run_id if state.runs else ""
    for thing in news.things:
        roles.note(record, thing, now, run=holder, surveyed=news.opens_run)
    if news.things:
        roles.reconsider_kept(record)
    state.destroyed += [entry for entry in news.destroyed if entry not in state.destroyed]
    del state.destroyed[:-_DESTROYED_KEPT]
    _override(state, news, now)
    record.cordoned = {at: pool for at, pool in (record.cordoned | news.cordoned).items() if pool}
    for key, entry in news.entries.items():
        if entry is None:
            record.entries.pop(key, None)
        else:
            record.entries[key] = entry
    if news.report:
        _replace_report(state, news.report)
    for key, row in news.rows.items():
        _show(state.report, key, row)


def apply_progress(state: Keeping, progress: Progress) -> None:
    thing = state.record.things.get(progress.handle.address)
    if thing and thing.role == "doomed" and thing.handle.id == progress.handle.id:
        # Its attempt goes on talking until it hears that it was cancelled.
        if progress.activity.state == "deleting":
            thing.waiting_for, thing.stuck = progress.activity.waiting_for, progress.stuck
    elif row := state.report.resources.get(progress.handle.key):
        for activity in row.trying:
            if activity.address == progress.handle.address:
                activity.state = progress.activity.state
                activity.waiting_for = progress.activity.waiting_for
        _summarise(row)


def apply_ending(state: Keeping, ending: Ending, now: float) -> None:
    roles.settle_unfinished(state.record, ending)
    state.drift = ending.drift
    if not ending.quiet:
        _replace_report(state, ending.report)
    if ending.standing:
        state.standing = ending.standing
    if ending.sets_expiry:
        _set_expiry(state, ending.expires)
        if ending.expires and state.webhook and ending.standing and ending.standing.document:
            state.warn_at = ending.expires - min((ending.expires - now) / 4, _WARN_AHEAD)

    state.alarms.pop("watch", None)
    state.alarms.pop("hold", None)
    if state.standing.watch:
        state.alarms["watch"] = now + state.standing.watch.every
    revisits = [entry.revisit for entry in state.record.entries.values() if entry.revisit]
    if revisits and state.standing.document:
        # One that is overdue has just been tried, and is not tried again at once.
        state.alarms["hold"] = min(revisits) if min(revisits) > now else now + 60


def apply_abandonment(state: Keeping, run: str, now: float) -> None:
    """The run that held the lease closed without a word: it was terminated, or it broke."""
    roles.settle_unfinished(state.record, None)
    report = state.report
    if report.run == run and report.finished is None:
        report.outcome, report.finished = "failed", now
        report.error = fault("internal", "the run was ended from outside before it finished")
        cancel_rows(report, now)


def cancel_rows(report: Report, now: float) -> None:
    for row in report.resources.values():
        if row.finished is None:
            row.state, row.finished, row.trying, row.waiting_for = "cancelled", now, [], ""
            row.waits_until = None


def present(state: Keeping, report: Report) -> Report:
    """A run's report, with what only the record knows."""
    leftovers = [
        Leftover(
            key=thing.handle.key,
            kind=thing.handle.kind,
            name=thing.handle.name,
            candidate=thing.handle.candidate,
            waiting_for=thing.waiting_for,
            error=thing.stuck,
        )
        for thing in state.record.things.values()
        if thing.role == "doomed"
    ]
    things = state.record.things.values()
    left_over = ("kept", "abandoned") if report.finished else ("kept",)
    rows = dict(report.resources)
    for key, override in state.record.overrides.items():
        row = rows.get(key, Row(kind=override.handle.kind))
        told: dict[str, object] = {"warnings": [*row.warnings, _tell_of(override)]}
        if not override.in_grace:
            told["note"] = f"shrunk to {override.nodes} of {override.had} nodes"
            told["outputs"] = row.outputs | {"nodes": override.nodes}
        rows[key] = row.model_copy(update=told)
    known = {
        "resources": rows,
        "cleanup": leftovers,
        "kept": [_kept(thing) for thing in things if thing.role in left_over],
        "destroyed": state.destroyed if _is_same_run(report, state.report) else [],
        "expires": state.record.expires,
        "drift": state.drift,
    }
    scaling = any(handle.kind == autoscaling.KIND for handle in state.record.handles("current"))
    timers = sorted([*state.alarms, *([autoscaling.TIMER] if scaling else [])])
    return report.model_copy(update={**known, "timers": timers})


def latest(state: Keeping) -> Report:
    """The live or last report, with the outputs of whatever stands although that run has none."""
    rows = dict(state.report.resources)
    for handle in state.record.handles("current"):
        row = rows.get(handle.key)
        if (outputs := state.outputs.get(handle.key)) and not (row and row.outputs):
            row = row or Row(kind=handle.kind, state="skipped", note="left as it was")
            rows[handle.key] = row.model_copy(update={"outputs": outputs})
    return present(state, state.report.model_copy(update={"resources": rows}))


def _kept(thing: Thing) -> Kept:
    handle = thing.handle
    return Kept(
        key=handle.key,
        kind=handle.kind,
        name=handle.name,
        candidate=handle.candidate,
        gpus=handle.gpus,
        reason=thing.stuck.message if thing.stuck else "it is left for the next run to take over",
    )


def _is_same_run(one: Report, other: Report) -> bool:
    """Runs of one stack file share a workflow id."""
    return (one.run, one.started) == (other.run, other.started)


def _replace_report(state: Keeping, report: Report) -> None:
    if not _is_same_run(report, state.report):
        state.destroyed = []
    told = {key: row.outputs for key, row in state.report.resources.items() if row.outputs}
    standing = {handle.key for handle in state.record.handles("current")}
    state.outputs = {key: each for key, each in (state.outputs | told).items() if key in standing}
    state.report = report


def _override(state: Keeping, news: Post, now: float) -> None:
    """An override lasts only as long as the thing that it is about."""
    record = state.record
    if not (record.overrides or news.overrides):
        return
    current = {handle.id for handle in record.handles("current")}
    record.overrides = {
        key: override
        for key, override in (record.overrides | news.overrides).items()
        if override and override.handle.id in current
    }
    if not record.overrides:
        state.alarms.pop("yields", None)
    elif news.overrides:
        state.alarms["yields"] = now + refund_interval(0)


def _tell_of(override: Override) -> str:
    when = datetime.fromtimestamp(override.at, UTC).strftime("%Y-%m-%d %H:%M UTC")
    taker = f"`{override.by}`, of priority {override.priority},"
    if override.in_grace:
        return f"{taker} is to take nodes from it at {when}"
    taken = f"{override.had - override.nodes} of its {override.had} nodes"
    return f"{taker} took {taken} at {when}; they come back when quota is free"


def _set_expiry(state: Keeping, expires: float | None) -> None:
    state.record.expires, state.warn_at = expires, None
    state.alarms.pop("ttl", None)
    if expires is not None:
        state.alarms["ttl"] = expires


def _show(report: Report, key: str, row: Row) -> None:
    """Only activities know what they wait for, so a workflow's row must not erase it."""
    before = report.resources.get(key)
    known = {activity.address: activity for activity in before.trying} if before else {}
    row.trying = [
        known.get(activity.address, activity) if activity.address else activity
        for activity in row.trying
    ]
    _summarise(row)
    report.resources[key] = row


def _summarise(row: Row) -> None:
    if row.trying:
        lead = min(row.trying, key=lambda activity: activity.state == "waiting")
        row.state, row.waiting_for = lead.state, lead.waiting_for
