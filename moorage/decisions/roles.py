"""How a resource's role in the record changes. Stored histories replay through this."""

from moorage.model.authority import Mandate
from moorage.model.errors import Fault, fault
from moorage.model.state import Ending, Record, Thing


def note(record: Record, thing: Thing, now: float, *, run: str, surveyed: bool) -> None:
    """`run` holds the lease. `surveyed`: the news comes from its plan's fresh look."""
    known = record.find(thing.handle)
    if thing.role == "gone":
        if known:
            _forget(record, known)
    elif known is None:
        thing.since = now
        thing.made_by = run if thing.role == "attempt" and not thing.inherited else ""
        record.things[thing.handle.address] = thing
    elif known.role == "doomed" and thing.role == "doomed":
        known.mandate = known.mandate or thing.mandate
    elif known.role != "doomed" or surveyed or thing.role == "kept":
        _change_role(record, known, thing)


def _change_role(record: Record, known: Thing, thing: Thing) -> None:
    if thing.role == "kept":
        if known.role not in ("doomed", "attempt"):
            return  # It comes from a clean-up, and a run has taken the resource over since.
        thing.mandate, thing.inherited = known.mandate, known.inherited
    if thing.role == "doomed" and known.role == "abandoned":
        thing.unsettled = known.unsettled
    thing.since, thing.made_by = known.since, known.made_by
    thing.reprieves = known.reprieves + (known.role == "doomed")
    record.things[thing.handle.address] = thing


def _forget(record: Record, gone: Thing) -> None:
    record.things = {
        address: thing
        for address, thing in record.things.items()
        if thing is not gone and not (thing.role == "kept" and gone.handle.holds(thing.handle))
    }


def reconsider_kept(record: Record) -> None:
    """A loser that was kept is doomed again once there are new grounds, such as a winner."""
    for thing in record.things.values():
        if thing.role == "kept" and not set(record.grounds(thing)) <= set(thing.weighed):
            thing.role, thing.stuck, thing.waiting_for = "doomed", None, ""


def extend_mandate(record: Record, mandate: Mandate) -> None:
    for thing in record.things.values():
        if thing.role == "doomed":
            thing.mandate = mandate


def settle_unfinished(record: Record, ending: Ending | None) -> None:
    """Decide on what a run leaves half made. With no ending, the run was terminated."""
    stopped = ending and ending.stopped
    for thing in record.things.values():
        if thing.role in ("attempt", "provisional"):
            thing.unsettled = thing.role == "attempt"
            thing.role = "abandoned"
        if thing.role == "abandoned" and stopped != "superseded":
            thing.role = "doomed"
        if ending and stopped == "cancelled" and thing.role == "doomed":
            thing.mandate = "cancel" if thing.made_by == ending.run.run_id else thing.mandate


def still_kept(thing: Thing) -> Fault:
    assert thing.stuck
    message = f"`{thing.handle.name}` could not be cleared away: {thing.stuck.message}"
    return fault("conflict", message, thing.stuck.advice)
