"""The promises, held against the simulator's ledger. A report is only ever the claim on trial."""

import math
import time
from collections import Counter

from moorage.sim.faults import OUTAGES
from tests.chaos import moves, weather
from tests.chaos.authority import LOOK, MOVED, Case, is_judged
from tests.chaos.history import History
from tests.chaos.readings import (
    HOSTS,
    MACHINES,
    PARTS,
    capacity,
    essence,
    inventory,
    is_served,
    labels,
    listed,
    live,
    machine,
    offers,
    parent,
    size,
    staying,
    twins,
)

_LEAST_PATIENCE = 20
"""Seconds for which any command must bear with an outage."""


class Violation(Exception):
    def __init__(self, promise, evidence):
        super().__init__(f"{promise}: {evidence}")
        self.promise = promise


class NotYet(Violation):
    """It is a violation only if it lasts."""


class Audit:
    """What the audits of cloud resources and of manifests share."""

    def __init__(self):
        self.history = History()
        self.rivals = []
        """The histories of the story's other stacks."""
        self.authorities = Counter()

    def begin(self, now, verb, document):
        """A run is about to start."""
        return self.history.add(verb, document, now)

    def take_stock(self):
        """From here on, what is made is the latest run's."""

    def excuse_unfinished(self):
        """Nobody clears up after the last run, until another goes to its end."""

    def hold_losses(self):
        for loss in self._losses()[self.authorities.total() :]:
            if not (authority := self._authority(loss)):
                raise Violation("nothing destroyed without authority", self._describe(loss))
            self.authorities[authority] += 1

    def hold_errors(self, report, is_expected):
        rows = report.resources.items()
        errors = {None: report.error} | {k: row.error for k, row in rows if row.state == "failed"}
        patient = (report.finished or 0) - (report.started or 0) >= _LEAST_PATIENCE
        for key, error in errors.items():
            if error and not ((patient and is_outage(error)) or is_expected(key, error)):
                raise Violation("it finishes", f"{error.class_}: {error.message}")


class Auditor(Audit):
    """Follows one stack. Whatever bears its name when the audit begins is foreign."""

    def __init__(self, sim, name):
        super().__init__()
        self._sim, self._name = sim, name
        self._epoch = time.time() - sim.elapsed
        self._foreign = sim.ledger.created(named=name)
        self._since, self._before, self._made_before = 0, [], 0
        self._unfinished = ()
        """The names of the last run's losers, whose creates may land while this run goes on."""
        self._untidy = False
        self._delivered = {}
        """By key: what was asked for, and the numbers of the things that stood for it."""
        self._torn = False
        self._successors = {}
        """By the number of each pool that `keep` deleted, those that ran in its place."""

    def begin(self, now, verb, document):
        self._since = now
        self.take_stock()
        self._torn |= verb == "down"
        wanted = document["resources"] if verb == "up" else {}
        self._delivered = {key: each for key, each in self._delivered.items() if key in wanted}
        return super().begin(now, verb, document)

    def take_stock(self):
        made = self._made()
        self._before, self._made_before = live(made), len(made)

    def excuse_unfinished(self):
        self._untidy, self._unfinished = True, (self._name,)

    def is_gone(self):
        return not live(self._made())

    def machines(self):
        return sum(each.machines for each in self._made())

    def moved(self):
        """The pools that moves have made."""
        return [each for each in self._made() if each.kind in HOSTS and "move" in labels(each)]

    def hold_losses(self):
        super().hold_losses()
        self._hold_steady()

    def hold_whole(self, document, key, wanted=None):
        """A candidate is in stock, so one pool must come to stand for the key, and be whole."""
        self.hold_made_once()
        self.hold_losses()
        spec, pools = document["resources"][key], live(moves.pools_of(key, self._made()))
        is_there = len(pools) == 1 and wanted in (None, capacity(pools[0]))
        if not (is_there and is_served(spec, pools, document)):
            raise NotYet("it keeps its GPUs", f"{key} is {listed(pools)}")

    def hold_degraded(self, key, report):
        """The key has lost machines, and no candidate is in stock."""
        row = report.resources.get(key)
        if report.outcome != "degraded" or not row or row.state != "degraded":
            raise NotYet("no false ready", f"{key} is short, and the stack is {report.outcome}")

    def hold_report(self, document, report, squatted=()):
        """At the moment that a run ends."""
        self.hold_made_once()
        self._unfinished = tuple(loser.name for loser in report.cleanup)
        self._hold_kept(document)
        made = self._made()
        for key, spec in document["resources"].items():
            row = report.resources.get(key)
            if report.outcome == "ready" or (row and row.state == "ready"):
                self._hold_served(key, document, made)
                standing = [each.number for each in live(made) if each.kind == spec["kind"]]
                self._delivered[key] = (_asked(key, document), standing)
            elif row and row.state == "no_capacity":
                self._hold_no_capacity(key, spec, document, live(made))
            elif row and row.state == "degraded":
                self._hold_short(key, made)
        protected = {labels(e)["key"] for e in self._before if "protect" in labels(e)}
        protected |= {key for key, spec in document["resources"].items() if spec.get("protect")}

        def is_expected(key, error):
            taken = squatted and error.class_ == "already_exists"
            return taken or (key in protected and "protected" in error.message)

        self.hold_errors(report, is_expected)
        self.hold_losses()
        self._untidy &= report.outcome not in ("ready", "no_capacity", "deleted")
        if report.outcome == "ready":
            self.history.settle(document, _in_use(document, made))
            self._torn = False

    def hold_overtaken(self, document, report):
        """Its own ttl has passed, so what stands by now says nothing of the report."""
        if report.expires < report.started + int(document["ttl"].removesuffix("s")):
            raise Violation("nothing lost", f"a ttl of {document['ttl']} ran out early")
        self.hold_made_once()
        self.hold_errors(report, is_expected=lambda key, error: False)
        self.hold_losses()

    def hold_remains(self, document, outcome):
        """Once a run's losers are said to be gone."""
        self._unfinished = ()
        made = self._made()
        if outcome == "ready":
            for key in document["resources"]:
                self._hold_served(key, document, made)
        if outcome != "deleted":
            self._hold_kept(document)
        left = live(made) if outcome == "deleted" else self._spare(staying(made))
        if self._untidy and outcome != "deleted":
            left = []
        if doubled := twins(left):
            raise Violation("nothing twice", listed(doubled))
        if left:
            is_moving = outcome != "deleted" and moves.is_moving(made)
            raise (NotYet if is_moving else Violation)(
                "nothing left", f"after {outcome}: {listed(left)}"
            )
        self.hold_losses()
        if outcome == "ready":
            self.history.settle(document, _in_use(document, made))

    def hold_nothing_left(self):
        if left := live(self._made()):
            raise Violation("nothing left", listed(left))

    def hold_made_once(self):
        """Only what lacked machines may be asked for again. Its parts go and come with it."""
        made = self._made()[self._made_before :]
        short = any(self._may_lack(each.place, machine(each)) for each in made)
        counts = Counter(
            (each.kind, each.name, each.place, machine(each), parent(each))
            for each in made
            if not self._may_lack(each.place, machine(each), capacity(each))
            if not (short and each.kind in PARTS)
        )
        allowed = {thing: 1 + thing[1].startswith(self._unfinished) for thing in counts}
        if again := [thing for thing, count in counts.items() if count > allowed[thing]]:
            raise Violation("nothing twice", again)

    def _made(self):
        everything = self._sim.ledger.created(named=self._name)
        for was, now in zip(self._foreign, everything, strict=False):
            if essence(was) != essence(now):
                raise Violation("nothing foreign touched", listed([now]))
        return everything[len(self._foreign) :]

    def _losses(self):
        return list(filter(is_judged, self._sim.ledger.losses(named=self._name)))

    def _authority(self, loss):
        rivals = [command for history in self.rivals for command in history.commands]
        case = Case(loss, self._made(), self.history, rivals, self._epoch)
        authority = case.authority()
        if authority in (MOVED, "approved") and (successors := case.successors()):
            self._successors[loss.resource.number] = successors
            if loss.resource.number in self.history.in_use:
                self.history.in_use.update(successors)
        return authority

    def _interrupted(self):
        return {each.number for each in self._sim.ledger.interruptions(named=self._name)}

    def _describe(self, loss):
        [thing], filled = listed([loss.resource]), loss.resource.filled
        since = f"whole since {filled[0][0]:.1f}" if filled else "never whole"
        return f"{loss.what} to {loss.left} at {loss.time:.1f} of {thing}, {since}"

    def _spare(self, standing):
        """Until an edit is ready in full, what it replaces may stand beside what it makes."""
        surplus = Counter(each.kind for each in standing)
        surplus -= sum(map(inventory, self.history.files), Counter())
        served = {each.place for each in standing if each.kind == "sagemaker.endpoint"}
        excused = self._interrupted() & self.history.in_use
        nothing_was_deleted = len(self.history.files) == 1 and not self._torn
        return [
            each
            for each in standing
            if each.kind in surplus
            or (each.kind in MACHINES and not each.machines and each.number not in excused)
            or (each.kind in PARTS and each.place not in served and nothing_was_deleted)
        ]

    def _hold_served(self, key, document, made):
        if not is_served(document["resources"][key], made, document):
            raise Violation("no false ready", f"{key} among {listed(live(made))}")

    def _hold_kept(self, document):
        """What was ready stays if it is unedited, and its machines run until others do."""
        made, interrupted = self._made(), self._interrupted()
        if any(each.kind in HOSTS and "move" in labels(each) for each in made):
            self.hold_losses()  # It finds the successors.
        for key, (asked, numbers) in list(self._delivered.items()):
            spec = document["resources"][key]
            for old, successors in self._successors.items():
                numbers += [new for new in successors if old in numbers and new not in numbers]
            if asked != _asked(key, document) or self._lost_to_an_edit(key, asked, numbers):
                self._delivered[key] = (None, [])
            elif numbers and not staying([each for each in made if each.number in numbers]):
                raise Violation("nothing lost", f"{key} was not edited, and has gone")
            standing = [each for each in staying(made) if each.kind == spec["kind"]]
            running = any(each.machines or each.number in interrupted for each in standing)
            if spec["kind"] in MACHINES and not (running or "name" in spec):
                raise Violation("nothing lost", f"{key} no longer has machines")

    def _lost_to_an_edit(self, key, asked, numbers):
        """An abandoned run gives no report, and may finish an edit that the next takes back."""
        return any(
            given.approved_at <= loss.time <= given.until
            for given in self.history.commands
            if given.verb == "up" and key in given.document["resources"]
            if asked != _asked(key, given.document)
            for loss in self._losses()
            if loss.what == "delete" and loss.resource.number in numbers
        )

    def _hold_steady(self):
        """Until a `down`, a key that may return runs all that was asked for."""
        commands, specs = self.history.commands, [e["resources"] for e in self.history.files]
        end = min((each.began for each in commands if each.verb == "down"), default=math.inf)
        for key, spec in (item for resources in specs for item in resources.items()):
            if "return" in spec.get("keep", {}):
                pools = moves.pools_of(key, self._made())
                taken = self._sim.ledger.interruptions(named=self._name)
                if dips := [at for at in moves.dips(pools, size(spec), taken) if at < end]:
                    raise Violation("it keeps its GPUs", f"{key} fell short at {min(dips):.1f}")

    def _hold_short(self, key, made):
        """It is called degraded, so it was short when the run could have looked."""
        pools = moves.pools_of(key, [*self._before, *live(made)])
        changed = any(at > self._since - LOOK for each in pools for at, _ in each.history)
        if not changed and all(each.is_whole for each in pools):
            raise Violation("no false no-capacity", f"{key} is not degraded: {listed(pools)}")

    def _hold_no_capacity(self, key, spec, document, standing):
        within_reach = offers(spec, document)
        host = HOSTS.get(spec["kind"])
        # What stands stays where it is, and so does a cluster from an earlier run.
        held = [(e.place, machine(e)) for e in self._before if e.kind == spec["kind"]]
        if kept := [offer for offer in within_reach if offer in held]:
            if any(self._may_lack(*offer) for offer in kept):
                return
        elif host and any(each.kind == host for each in self._before):
            regions = tuple(each.place.rstrip("ab") for each in standing if each.kind == host)
            within_reach = [offer for offer in within_reach if offer[0].startswith(regions)]
        if in_stock := [offer for offer in within_reach if not self._may_lack(*offer)]:
            raise Violation("no false no-capacity", f"{key} could have had {in_stock}")

    def _may_lack(self, place, machine_type, bought="on-demand"):
        return weather.may_lack(self._sim.scenario, place, machine_type, self._since, bought)


def is_outage(error):
    """The cloud failed for longer than moorage bears, and moorage said so."""
    quoted = any(message in error.message for _, message in OUTAGES)
    return quoted or error.class_ in ("transient", "throttled")


def _in_use(document, made):
    """The numbers of the things that alone stand for their keys. Racers may not have gone yet."""
    whole = [each for each in staying(made) if each.is_whole]
    for key, spec in document["resources"].items():
        found = [e for e in whole if e.kind == spec["kind"] and labels(e).get("key") == key]
        if len(found) == 1:
            yield found[0].number


def _asked(key, document):
    """A resource's spec, with that of whatever it lives in."""
    resources = document["resources"]
    spec = resources[key]
    return spec, resources.get(str(spec.get("cluster", spec.get("endpoint"))))
