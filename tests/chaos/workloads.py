"""The promises for manifests, held against what the Kubernetes API server saw happen."""

import contextlib
import json
import threading
from dataclasses import dataclass

import requests

from tests.chaos import manifests
from tests.chaos.promises import Audit, Violation
from tests.support.kubernetes import ControlPlane, Kubernetes

_PATHS = {"Deployment": "/apis/apps/v1/{}deployments", "ConfigMap": "/api/v1/{}configmaps"}


@dataclass
class ObjectLoss:
    time: float
    kind: str
    body: dict
    made_at: float
    left: int | None = None
    """The replicas that a shrink leaves. None for a delete."""


class Cluster:
    """A real control plane, and a watch on it, so that nothing comes and goes unseen."""

    def __init__(self, folder, sim, namespaces):
        self._folder, self._sim, self._namespaces = folder, sim, namespaces
        self._exits, self._stopping = contextlib.ExitStack(), threading.Event()
        self._known = {}
        self.losses = []
        self.on_write = lambda namespace: None

    def __enter__(self):
        self._folder.mkdir()
        with self._exits as exits:
            self._plane = exits.enter_context(ControlPlane(self._folder))
            self._api = exits.enter_context(Kubernetes(self._plane))
            self._api.kubelet.failures[manifests.BROKEN] = "CrashLoopBackOff"
            self._api.add_node()
            for name in self._namespaces:
                self._api.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
            for kind in _PATHS:
                threading.Thread(target=self._watch, args=[kind], daemon=True).start()
            self.environ, self._exits = self._api.environ, exits.pop_all()
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        self._exits.close()

    def objects(self, namespace):
        return {
            (kind, body["metadata"]["name"]): body
            for kind, path in _PATHS.items()
            for body in self._api.call("GET", path.format(f"namespaces/{namespace}/"))["items"]
        }

    def _watch(self, kind):
        url, version = self._plane.server + _PATHS[kind].format(""), "0"
        while not self._stopping.is_set():
            with self._plane.session() as session, contextlib.suppress(requests.RequestException):
                query = {"watch": "1", "resourceVersion": version}
                for line in session.get(url, params=query, stream=True).iter_lines(None):
                    event = json.loads(line)
                    version = event["object"]["metadata"]["resourceVersion"]
                    self._note(kind, event["type"], event["object"])

    def _note(self, kind, event, body):
        metadata, now = body["metadata"], self._sim.elapsed
        made_at, before = self._known.get(metadata["uid"], (now, None))
        self._known[metadata["uid"]] = made_at, body
        if before and "deletionTimestamp" in before["metadata"]:
            return
        if event == "DELETED" or "deletionTimestamp" in metadata:
            self.losses.append(ObjectLoss(now, kind, body, made_at))
        elif before and _replicas(body) < _replicas(before):
            self.losses.append(ObjectLoss(now, kind, body, made_at, _replicas(body)))
        elif before and before.get("spec") == body.get("spec") and kind == "Deployment":
            return  # Only its status has moved.
        self.on_write(metadata["namespace"])


class WorkloadAuditor(Audit):
    """Follows one stack of manifests, in the namespace of its name."""

    def __init__(self, cluster, name):
        super().__init__()
        self._cluster, self._name = cluster, name

    def hold_report(self, document, report, squatted=()):
        if report.outcome == "ready":
            standing = self._hold_served(document)
        broken = manifests.broken_keys(document)
        self.hold_errors(report, lambda key, error: key in broken and "rash" in error.message)
        self.hold_losses()
        if report.outcome == "ready":
            self.history.settle(document, standing)

    def hold_remains(self, document, outcome):
        self.hold_losses()
        if outcome == "ready":
            self._hold_served(document)
        live = self._cluster.objects(self._name)
        if outcome == "ready":
            live = {each for each, body in live.items() if not _is_inventory(body)}
            live -= manifests.objects(document).keys()
        if live and outcome in ("ready", "deleted"):
            raise Violation("nothing left", f"after {outcome}: {list(live)}")

    def _hold_served(self, document):
        live = self._cluster.objects(self._name)
        for each, (_, body) in manifests.objects(document).items():
            found = live.get(each)
            running = found and found.get("status", {}).get("availableReplicas", 0)
            if not found or manifests.image(found) != manifests.image(body):
                raise Violation("no false ready", f"{each} is missing, or has another image")
            if running < _replicas(body) or _replicas(found) != _replicas(body):
                raise Violation("no false ready", f"{each} has {running} replicas")
        return [body["metadata"]["uid"] for body in live.values()]

    def _losses(self):
        ours = [e for e in self._cluster.losses if e.body["metadata"]["namespace"] == self._name]
        return [each for each in ours if not _is_inventory(each.body)]

    def _authority(self, loss):
        facts = loss.body["metadata"]["uid"], loss.made_at, loss.time
        for command in self.history.approved(*facts):
            if command.verb == "down" or _is_called_for(loss, command.document):
                return "approved"
        return "cancelled" if self.history.cancelled(*facts) else None

    def _describe(self, loss):
        what = "delete" if loss.left is None else f"shrink to {loss.left}"
        return f"{what} of {loss.kind}/{loss.body['metadata']['name']} at {loss.time:.1f}"


def _is_called_for(loss, document):
    metadata = loss.body["metadata"]
    listed = manifests.objects(document).get((loss.kind, metadata["name"]))
    if listed or loss.left is not None:
        return bool(listed) and loss.left == _replicas(listed[1])
    # Pruning waits for the rest of its manifest, and a dropped manifest waits for all the others.
    holder = metadata.get("annotations", {}).get("moorage-owner", "").rpartition("-")[2]
    broken = manifests.broken_keys(document)
    return holder not in broken if holder in document["resources"] else not broken


def _replicas(body):
    return body.get("spec", {}).get("replicas", 0)


def _is_inventory(body):
    return "moorage-inventory" in body["metadata"].get("labels", {})
