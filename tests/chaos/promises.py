"""The promises, held against the simulator's ledger. A report is only ever the claim on trial."""

from collections import Counter

from moorage.sim.faults import OUTAGES
from tests.chaos import weather

_MACHINES = ("gke.node_pool", "eks.node_group", "sagemaker.endpoint")
_HOSTS = {"gke.node_pool": "gke.cluster", "eks.node_group": "eks.cluster"}
_GOING = ("STOPPING", "DELETING", "Deleting")
_WORKING = {
    "gke.cluster": ("RUNNING", "RECONCILING"),
    "eks.cluster": ("ACTIVE", "UPDATING"),
    "gcp.address": ("RESERVED",),
    "gcp.service_account": ("enabled",),
}


class Violation(Exception):
    def __init__(self, promise, evidence):
        super().__init__(f"{promise}: {evidence}")
        self.promise = promise


class Auditor:
    """Follows one stack. Whatever bears its name when the audit begins is foreign."""

    def __init__(self, sim, name):
        self._sim, self._name = sim, name
        self._foreign = sim.ledger.created(named=name)
        self._since, self._before, self._made_before = 0, [], 0
        self._unfinished = ()
        """The names of the last run's losers, whose creates may land while this run goes on."""

    def begin(self, now):
        """A run is about to start."""
        made = self._made()
        self._since, self._before, self._made_before = now, _live(made), len(made)

    def hold_report(self, document, report, squatted):
        """At the moment that a run ends."""
        self.hold_made_once()
        self._unfinished = tuple(loser.name for loser in report.cleanup)
        made = self._made()
        for key, spec in document["resources"].items():
            row = report.resources.get(key)
            if report.outcome == "ready" or (row and row.state == "ready"):
                if report.outcome != "deleted" and not _is_served(spec, _live(made), document):
                    raise Violation("no false ready", f"{key} among {_list(_live(made))}")
            elif row and row.state == "no_capacity":
                self._hold_no_capacity(key, spec, document, _live(made))
        errors = [row.error for row in report.resources.values() if row.state == "failed"]
        for error in filter(None, [report.error, *errors]):
            if not (is_outage(error) or (squatted and error.class_ == "already_exists")):
                raise Violation("it finishes", f"{error.class_}: {error.message}")

    def hold_remains(self, document, outcome):
        """Once a run's losers are said to be gone."""
        self._unfinished = ()
        live = [each for each in _live(self._made()) if each.state not in _GOING]
        if outcome == "deleted":
            left = _live(self._made())
        elif outcome == "ready":
            wanted = _inventory(document)
            spare = Counter(each.kind for each in live) - wanted
            left = [each for each in live if each.kind in spare]
            if twins := _twins(left):
                raise Violation("nothing twice", _list(twins))
        else:
            left = [each for each in live if each.kind in _MACHINES and not each.machines]
        if left:
            raise Violation("nothing left", f"after {outcome}: {_list(left)}")

    def _made(self):
        everything = self._sim.ledger.created(named=self._name)
        for was, now in zip(self._foreign, everything, strict=False):
            if _essence(was) != _essence(now):
                raise Violation("nothing foreign touched", _list([now]))
        return everything[len(self._foreign) :]

    def hold_made_once(self):
        """Only what lacked machines may be asked for again. Its parts go and come with it."""
        made = self._made()[self._made_before :]
        short = any(self._may_lack(each.place, _machine(each)) for each in made)
        counts = Counter(
            (each.kind, each.name, each.place, _machine(each))
            for each in made
            if not self._may_lack(each.place, _machine(each))
            if not (short and each.kind in ("sagemaker.model", "sagemaker.endpoint_config"))
        )
        # A role binding's name ends in its account's.
        owners = {thing: thing[1].rpartition(" serviceAccount:")[2] for thing in counts}
        allowed = {thing: 1 + owners[thing].startswith(self._unfinished) for thing in counts}
        if again := [thing for thing, count in counts.items() if count > allowed[thing]]:
            raise Violation("nothing twice", again)

    def _hold_no_capacity(self, key, spec, document, live):
        offers = _offers(spec, document)
        host = _HOSTS.get(spec["kind"])
        # What stands stays where it is, and so does a cluster from an earlier run.
        held = [(e.place, _machine(e)) for e in self._before if e.kind == spec["kind"]]
        if kept := [offer for offer in offers if offer in held]:
            if any(self._may_lack(*offer) for offer in kept):
                return
        elif host and any(each.kind == host for each in self._before):
            regions = tuple(each.place.rstrip("ab") for each in live if each.kind == host)
            offers = [offer for offer in offers if offer[0].startswith(regions)]
        if in_stock := [offer for offer in offers if not self._may_lack(*offer)]:
            raise Violation("no false no-capacity", f"{key} could have had {in_stock}")

    def _may_lack(self, place, machine):
        return weather.may_lack(self._sim.scenario, place, machine, self._since)


def is_outage(error):
    """The cloud failed for longer than moorage bears, and moorage said so."""
    quoted = any(message in error.message for _, message in OUTAGES)
    return quoted or error.class_ in ("transient", "throttled")


def _live(resources):
    return [each for each in resources if each.state != "deleted"]


def _list(resources):
    return [f"{e.kind} {e.name} in {e.place}, {e.state} with {e.machines}" for e in resources]


def _essence(resource):
    """A cluster's description changes with the pools that others put in it."""
    if resource.kind == "gke.cluster":
        return resource.state in (*_GOING, "deleted"), resource.body.get("resourceLabels")
    return resource.state, resource.machines, resource.body


def _twins(resources):
    """Those that carry the same description, and so the same stamp, as another."""
    marks = Counter(each.body.get("description") for each in resources)
    return [e for e in resources if (mark := e.body.get("description")) and marks[mark] > 1]


def _machine(resource):
    body = resource.body
    match resource.kind:
        case "gke.node_pool":
            return body["config"].get("accelerators", [{}])[0].get("acceleratorType", "")
        case "eks.node_group":
            return body["instanceTypes"][0]
        case "sagemaker.endpoint":
            # One that never served does not say, so any shortage in its region may be its own.
            return (body.get("ProductionVariants") or [{}])[0].get("InstanceType", weather.ANY)
    return ""


def _offers(spec, document):
    """Each (place, machine) that the file allows."""
    candidates = spec["candidates"]
    match spec["kind"]:
        case "gke.node_pool":
            return [(zone, each["gpu"]) for each in candidates for zone in each["zones"]]
        case "eks.node_group":
            locations = document["resources"][spec["cluster"]]["locations"]
            zones = [zone for at in locations for zone in weather.zones(at["region"])]
            return [(z, t) for each in candidates for t in each["instance_types"] for z in zones]
    return [(each["region"], t) for each in candidates for t in each["instance_types"]]


def _inventory(document):
    """How many things of each of the ledger's kinds a ready stack is made of."""
    kinds = Counter()
    for spec in document["resources"].values():
        kinds[spec["kind"]] += 1
        kinds["gcp.role_binding"] += len(spec.get("roles", []))
        if spec["kind"] == "sagemaker.endpoint":
            kinds.update(["sagemaker.model", "sagemaker.endpoint_config"])
        if spec["kind"] == "sagemaker.scaling":
            kinds.update(["scaling.target", *["scaling.policy"] * len(spec["policies"])])
    return kinds


def _is_served(spec, live, document):
    def of(kind):
        return [each for each in live if each.kind == kind and each.state not in _GOING]

    kind = spec["kind"]
    if kind == "sagemaker.scaling":
        bounds = [target.body["MaxCapacity"] for target in of("scaling.target")]
        return spec["max"] in bounds and len(of("scaling.policy")) >= len(spec["policies"])
    if kind not in _MACHINES:
        roles = {binding.body["role"] for binding in of("gcp.role_binding")}
        working = any(each.state in _WORKING[kind] for each in of(kind))
        return working and roles >= set(spec.get("roles", []))
    placed = [each for each in of(kind) if (each.place, _machine(each)) in _offers(spec, document)]
    if kind == "sagemaker.endpoint":
        tag = spec["model"]["image"].rpartition(":")[2]
        return any(each.machines and _image(each, live).endswith(f":{tag}") for each in placed)
    return any(each.machines == spec.get("nodes", 1) for each in placed)


def _image(endpoint, live):
    name = endpoint.body["ProductionVariants"][0]["ModelName"]
    models = [each for each in live if (each.name, each.place) == (name, endpoint.place)]
    return models[0].body["PrimaryContainer"]["Image"] if models else ""
