"""Whether a loss in the ledger had an authority. Only the ledger and the story are asked."""

from tests.chaos import moves, weather
from tests.chaos.readings import HOSTS, MACHINES, fits, labels, size

LOOK = 3 * weather.LAG + 1
"""Seconds by which a fresh look can be behind a write: it is stale, then slow, then late."""
MOVED = "moved by keep"
_PRECIOUS = (*MACHINES, *HOSTS.values(), "gcp.address", "gcp.service_account")
_BEYOND_REPAIR = ("CREATE_FAILED", "Failed")


def is_judged(loss):
    """A cluster's own pool has no key, and is judged as part of the cluster."""
    return loss.resource.kind in _PRECIOUS and "key" in labels(loss.resource)


class Case:
    """One loss. `made` is all that the stack made, and `rivals` are other stacks' commands."""

    def __init__(self, loss, made, history, rivals, epoch):
        self._loss, self._thing, self._history = loss, loss.resource, history
        self._made, self._rivals, self._epoch = made, rivals, epoch
        self._labels = labels(self._thing)
        self._key = self._labels["key"]
        self._is_attempt = self._thing.number not in history.in_use

    def authority(self):
        """Its name, or None."""
        if self._is_still_short():
            return "still short"
        if self._loss.what == "delete" and self._is_attempt and self._has_winner():
            return "lost a race"
        if self._is_protected():
            return None
        grounds = {
            "approved": self._is_approved,
            "cancelled": self._is_cancelled,
            "expired": self._has_expired,
            "preempted": self._is_preempted,
            "cluster without its pool": self._is_empty_host,
            MOVED: self.successors,
        }
        return next((name for name, holds in grounds.items() if holds()), None)

    def successors(self):
        """The numbers of the pools in whose favour `keep` may delete this one."""
        if self._loss.what != "delete" or self._is_protected():
            return []
        pools = moves.pools_of(self._key, self._made)
        return [e.number for e in pools if e.number in self._loss.beside and self._may_succeed(e)]

    def _may_succeed(self, other):
        older, newer = sorted([self._thing, other], key=lambda pool: pool.number)
        files = [
            (document["resources"][self._key], document)
            for document in self._history.files
            if self._key in document["resources"]
        ]
        return (
            moves.in_service(other, self._loss.time) >= self._thing.asked
            and any(fits(older, *file) and fits(newer, *file) for file in files)
            and all(moves.allows(spec, older, newer) for spec, _ in files)
        )

    def _is_still_short(self):
        """Or it is a growth that is set back to what it had."""
        had = [count for time, count in self._thing.filled if time <= self._loss.time - LOOK]
        if self._loss.what == "shrink":
            return self._loss.left >= min([self._thing.machines, *had[-1:]]) or not (
                had or self._history.in_use & {self._thing.number}
            )
        return self._is_attempt and not had

    def _has_winner(self):
        others = [labels(each) for each in self._made if each.number in self._loss.beside]
        generation = int(self._labels["generation"])
        return any(e.get("key") == self._key and int(e["generation"]) >= generation for e in others)

    def _is_protected(self):
        asked = all(spec.get("protect") for spec in self._specs())
        return "protect" in self._labels or (asked and not self._is_attempt)

    def _is_approved(self):
        commands = self._history.approved(self._thing.number, self._thing.made_at, self._loss.time)
        return any(each.verb == "down" or self._is_called_for(each.document) for each in commands)

    def _is_called_for(self, document):
        """Whether a true plan of that file would show this very action."""
        spec = document["resources"].get(self._key)
        if self._loss.what != "delete":
            return self._loss.what == "shrink" and bool(spec) and self._loss.left == size(spec)
        if not spec or self._thing.state in _BEYOND_REPAIR:
            return True
        return not fits(self._thing, spec, document) or self._has_winner()

    def _is_cancelled(self):
        return self._history.cancelled(self._thing.number, self._thing.made_at, self._loss.time)

    def _has_expired(self):
        due = int(self._labels.get("expires", 0))
        asked = any("ttl" in document for document in self._history.files)
        return asked and 0 < due <= self._epoch + self._loss.time + 1

    def _is_preempted(self):
        floors = [spec["yields"]["down_to"] for spec in self._specs() if "yields" in spec]
        wanted = any(e.verb == "up" and e.began <= self._loss.time <= e.until for e in self._rivals)
        willing = "yields" in self._labels and floors and self._loss.left >= min(floors)
        return self._loss.what == "shrink" and wanted and willing

    def _is_empty_host(self):
        """A new cluster moves with its pool. The loss of a pool in it is a case of its own."""
        return self._is_attempt and self._thing.kind in HOSTS.values()

    def _specs(self):
        return [document["resources"].get(self._key, {}) for document in self._history.files]
