"""A real Kubernetes control plane on loopback. Tests get it as the `kubernetes` fixture."""

import base64
import contextlib
import json
import subprocess
import time
import uuid

import requests
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from moorage.runtime.embedded.install import fetched
from tests.support.eks_tokens import TokenReviewer
from tests.support.kubelet import Kubelet
from tests.support.temporal import free_port

PACKAGES = ("etcd", "kubernetes-server 1.34.*")
TOKEN = "simulated"  # Also what the simulator hands out as Google's access token.
CONTROLLERS = (
    "deployment,replicaset,statefulset,daemonset,job,garbagecollector,namespace,disruption,"
    "ttl-after-finished"
)
START_LIMIT = 120


class ControlPlane:
    """etcd, the API server, the scheduler and the controller manager."""

    def __init__(self, folder):
        self._folder = folder
        self._exits = contextlib.ExitStack()
        self._processes = {}
        self._port = free_port()
        self.server = f"https://127.0.0.1:{self._port}"
        self.certificate = folder / "certs" / "apiserver.crt"
        self.kubeconfig = folder / "kubeconfig"
        """Its one context is called `test`."""

    def __enter__(self):
        with self._exits as exits:
            self._start_api_server(self._start_etcd(), exits.enter_context(TokenReviewer()))
            self._await_api_server()
            cluster = {"server": self.server, "certificate-authority": str(self.certificate)}
            self.kubeconfig.write_text(kubeconfig(cluster, {"token": TOKEN}))
            client = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
            self._start("kube-scheduler", *client)
            self._start("kube-controller-manager", *client, f"--controllers={CONTROLLERS}")
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *exception):
        self._exits.close()

    def session(self):
        session = requests.Session()
        session.trust_env, session.verify = False, str(self.certificate)
        session.headers["Authorization"] = f"Bearer {TOKEN}"
        return session

    def _start_etcd(self):
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._start(
            "etcd",
            *("--data-dir=etcd", "--unsafe-no-fsync", f"--listen-peer-urls={peers}"),
            *(f"--initial-advertise-peer-urls={peers}", f"--initial-cluster=default={peers}"),
            *(f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
        )
        return clients

    def _start_api_server(self, etcd, reviewer):
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (self._folder / "sa.key").write_bytes(key)
        (self._folder / "tokens.csv").write_text(f"{TOKEN},admin,1,system:masters\n")
        (self._folder / "reviewer").write_text(kubeconfig({"server": reviewer.url}, {}))
        self._start(
            "kube-apiserver",
            *(f"--etcd-servers={etcd}", "--cert-dir=certs", f"--secure-port={self._port}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
            *("--endpoint-reconciler-type=none", "--token-auth-file=tokens.csv"),
            "--authentication-token-webhook-config-file=reviewer",
            *("--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key"),
            *("--service-account-issuer=test", "--service-cluster-ip-range=10.0.0.0/24"),
            "--enable-priority-and-fairness=false",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        )

    def _start(self, program, *arguments):
        with (self._folder / f"{program}.log").open("w") as log:
            process = self._processes[program] = subprocess.Popen(
                [fetched(program, *PACKAGES), *arguments],
                cwd=self._folder,
                env={"GOGC": "300", "GOMAXPROCS": "1"},  # Less CPU, for a little more memory.
                stdout=log,
                stderr=log,
            )
        self._exits.callback(process.wait)
        self._exits.callback(process.kill)

    def _await_api_server(self):
        deadline = time.monotonic() + START_LIMIT
        while time.monotonic() < deadline:
            for program, process in self._processes.items():
                assert process.poll() is None, (self._folder / f"{program}.log").read_text()
            with contextlib.suppress(OSError), self.session() as session:
                if session.get(f"{self.server}/readyz", timeout=10).ok:
                    return
            time.sleep(0.2)
        raise TimeoutError(f"the API server did not start; its log is in {self._folder}")


class Kubernetes:
    """One test's view: a namespace of its own, no nodes at first, and a stand-in kubelet."""

    def __init__(self, plane):
        self._plane = plane
        self._session = plane.session()
        self.namespace = f"test-{uuid.uuid4().hex[:8]}"
        self.environ = {"KUBECONFIG": str(plane.kubeconfig)}
        """For a worker that is to know the context `test`."""
        self.kubelet = Kubelet(plane)

    def __enter__(self):
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        self.kubelet.start()
        return self

    def __exit__(self, *exception):
        self.kubelet.stop()
        for plural in ("deployments", "statefulsets", "daemonsets", "replicasets"):
            self.call("DELETE", self.path(plural))
        self.call("DELETE", self.path("jobs"), {"propagationPolicy": "Background"})
        self.call("DELETE", self.path("pods"), {"gracePeriodSeconds": 0})
        self.call("DELETE", self.path("configmaps"))
        self.call("DELETE", self.path("poddisruptionbudgets"))
        self.call("DELETE", "/api/v1/nodes")
        self._session.close()

    @property
    def link(self):
        """A scenario's `kubernetes` section."""
        authority = base64.b64encode(self._plane.certificate.read_bytes()).decode()
        return {"server": self._plane.server, "authority": authority, "token": TOKEN}

    def path(self, plural, name=""):
        group = _GROUPS.get(plural, "api/v1")
        return f"/{group}/namespaces/{self.namespace}/{plural}/{name}".rstrip("/")

    def call(self, method, path, body=None):
        """The answer, or None for a 404. A PATCH is a merge patch."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        reply = self._session.request(
            method, self._plane.server + path, json=body, headers={"Content-Type": kind}, timeout=30
        )
        assert reply.ok or reply.status_code == 404, reply.text
        return reply.json() if reply.ok else None

    def changes(self, path, since):
        """Each version of the objects after that resource version, however short-lived."""
        query = {"watch": "true", "resourceVersion": since}
        url = self._plane.server + path
        with self._session.get(url, params=query, stream=True, timeout=60) as reply:
            for line in reply.iter_lines(chunk_size=None):
                if line:
                    yield json.loads(line)["object"]

    def get(self, plural, name):
        return self.call("GET", self.path(plural, name))

    def items(self, plural):
        return self.call("GET", self.path(plural))["items"]

    def version(self):
        """A point in the cluster's history."""
        return self.call("GET", self.path("pods"))["metadata"]["resourceVersion"]

    def events(self, plural, since):
        """Every change since that version, so that no brief state is missed."""
        query = {"watch": "true", "resourceVersion": since, "timeoutSeconds": 1}
        reply = self._session.get(self._plane.server + self.path(plural), params=query, timeout=30)
        return [json.loads(line) for line in reply.iter_lines()]

    def create(self, plural, body):
        return self.call("POST", self.path(plural), body)

    def patch(self, plural, name, body):
        return self.call("PATCH", self.path(plural, name), body)

    def apply(self, plural, body, manager):
        url = self._plane.server + self.path(plural, body["metadata"]["name"])
        headers = {"Content-Type": "application/apply-patch+yaml"}
        query = {"fieldManager": manager}
        reply = self._session.patch(url, json=body, params=query, headers=headers, timeout=30)
        assert reply.ok, reply.text

    def add_volume(self, claim):
        """A claim that is already bound, to a volume that one node at a time can mount."""
        name, size = f"{self.namespace}-{claim}", {"storage": "1Gi"}
        modes = {"accessModes": ["ReadWriteOnce"]}
        volume = modes | {"capacity": size, "hostPath": {"path": "/data"}}
        self.call("POST", "/api/v1/persistentvolumes", {"metadata": {"name": name}, "spec": volume})
        metadata = {"name": claim, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        spec = modes | {"resources": {"requests": size}, "volumeName": name}
        self.create("persistentvolumeclaims", {"metadata": metadata, "spec": spec})

    def add_node(self, name="node", gpus=0, labels=None, logs=False):
        """Without `logs` it has no address, so its pods' logs cannot be read."""
        room = {"cpu": "64", "memory": "256Gi", "pods": "250", "nvidia.com/gpu": str(gpus)}
        ready = [{"type": "Ready", "status": "True"}]
        status = {"capacity": room, "allocatable": room, "conditions": ready}
        if logs:
            status["addresses"] = [{"type": "InternalIP", "address": "127.0.0.1"}]
            status["daemonEndpoints"] = {"kubeletEndpoint": {"Port": self.kubelet.serve_logs()}}
        metadata = {"name": name, "labels": labels or {}}
        return self.call("POST", "/api/v1/nodes", {"metadata": metadata, "status": status})


_GROUPS = {
    **dict.fromkeys(("deployments", "statefulsets", "daemonsets", "replicasets"), "apis/apps/v1"),
    "jobs": "apis/batch/v1",
    "poddisruptionbudgets": "apis/policy/v1",
    "horizontalpodautoscalers": "apis/autoscaling/v2",
}


def kubeconfig(cluster, user):
    return json.dumps(
        {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
    )


def deployment(name="chat", image="chat:1", replicas=1, gpus=0, **pod):
    limits = {"resources": {"limits": {"nvidia.com/gpu": gpus}}} if gpus else {}
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [{"name": "server", "image": image, **limits}], **pod},
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    metadata = {"name": name}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}
