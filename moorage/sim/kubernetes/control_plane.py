"""A real Kubernetes control plane on loopback."""

import base64
import contextlib
import json
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from moorage.runtime.ports import free_port
from moorage.sim.kubernetes.api import Api
from moorage.sim.kubernetes.eks_tokens import reviewing_tokens
from moorage.sim.kubernetes_scenario import KubernetesLink
from moorage.sim.wire import Json

PACKAGES = ("etcd", "kubernetes-server 1.34.*")
"""The conda-forge packages that hold the programs."""
PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager")
TOKEN = "simulated"  # Also what the simulator hands out as Google's access token.

_CONTROLLERS = (
    "deployment,replicaset,statefulset,daemonset,job,garbagecollector,namespace,disruption,"
    "ttl-after-finished,pvc-protection,pv-protection"
)
# A webhook's pod never runs here, and one at a URL would be sent the objects, Secrets too.
_NO_ADMISSION = (
    "ServiceAccount,TaintNodesByCondition,MutatingAdmissionWebhook,ValidatingAdmissionWebhook"
)
_START_LIMIT = 120

Programs = Callable[[str], Path]
"""Finds one of `PROGRAMS`."""


class ControlPlane:
    """etcd, the API server, the scheduler and the controller manager.

    Entering it raises `OSError` if they do not start, or if `stopping` is set meanwhile.
    """

    def __init__(
        self, folder: Path, programs: Programs, stopping: threading.Event | None = None
    ) -> None:
        self._folder = folder
        # They may have to be downloaded, which can take longer than a free port is kept.
        self._programs = {name: programs(name) for name in PROGRAMS}
        self._stopping = stopping or threading.Event()
        self._exits = contextlib.ExitStack()
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._port = free_port()
        self.server = f"https://127.0.0.1:{self._port}"
        self.certificate = folder / "certs" / "apiserver.crt"
        self.kubeconfig = folder / "kubeconfig"
        """Its one context is called `test`."""

    def __enter__(self) -> Self:
        with self._exits as exits:
            self._group = self._start_watchdog()
            self._start_api_server(self._start_etcd(), exits.enter_context(reviewing_tokens()))
            self._await_api_server()
            cluster = {"server": self.server, "certificate-authority": str(self.certificate)}
            self.kubeconfig.write_text(kubeconfig(cluster, {"token": TOKEN}))
            client = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
            self._start("kube-scheduler", *client)
            self._start("kube-controller-manager", *client, f"--controllers={_CONTROLLERS}")
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    @property
    def link(self) -> KubernetesLink:
        authority = base64.b64encode(self.certificate.read_bytes()).decode()
        return KubernetesLink(self.server, authority, TOKEN)

    def _start_watchdog(self) -> int:
        """A new process group, which is killed when its leader's input ends.

        That happens with this process, even if it is killed.
        """
        command = ["/bin/sh", "-c", "read _; kill -s KILL -- -$$"]
        watchdog = subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0)
        self._exits.callback(watchdog.communicate)
        return watchdog.pid

    def _start_etcd(self) -> str:
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._start(
            "etcd",
            *("--data-dir=etcd", "--unsafe-no-fsync", f"--listen-peer-urls={peers}"),
            *(f"--initial-advertise-peer-urls={peers}", f"--initial-cluster=default={peers}"),
            *(f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
        )
        return clients

    def _start_api_server(self, etcd: str, reviewer: str) -> None:
        (self._folder / "sa.key").write_bytes(_private_key())
        (self._folder / "tokens.csv").write_text(f"{TOKEN},admin,1,system:masters\n")
        (self._folder / "reviewer").write_text(kubeconfig({"server": reviewer}, {}))
        self._start(
            "kube-apiserver",
            *(f"--etcd-servers={etcd}", "--cert-dir=certs", f"--secure-port={self._port}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
            *("--endpoint-reconciler-type=none", "--token-auth-file=tokens.csv"),
            "--authentication-token-webhook-config-file=reviewer",
            *("--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key"),
            *("--service-account-issuer=test", "--service-cluster-ip-range=10.0.0.0/24"),
            "--enable-priority-and-fairness=false",
            "--allow-privileged=true",  # As on EKS, where the EFA device plugin needs it.
            f"--disable-admission-plugins={_NO_ADMISSION}",
        )

    def _start(self, program: str, *arguments: str) -> None:
        with self._log_of(program).open("w") as log:
            process = self._processes[program] = subprocess.Popen(
                [self._programs[program], *arguments],
                cwd=self._folder,
                env={"GOGC": "300", "GOMAXPROCS": "1"},  # Less CPU, for a little more memory.
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=self._group,
            )
        self._exits.callback(process.wait)
        self._exits.callback(process.kill)

    def _await_api_server(self) -> None:
        deadline = time.monotonic() + _START_LIMIT
        while time.monotonic() < deadline and not self._stopping.wait(0.2):
            for program, process in self._processes.items():
                if process.poll() is not None:
                    last = self._log_of(program).read_text(errors="replace").splitlines()[-3:]
                    raise OSError(f"{program} ended with {process.returncode}: {' '.join(last)}")
            with contextlib.suppress(OSError), contextlib.closing(Api(self.link)) as api:
                api.call("GET", "/readyz")
                if api.call("GET", "/api/v1/namespaces/default"):
                    return
        raise TimeoutError(f"kube-apiserver was not ready within {_START_LIMIT} s")

    def _log_of(self, program: str) -> Path:
        return self._folder / f"{program}.log"


def kubeconfig(cluster: Json, user: Json) -> str:
    return json.dumps(
        {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
    )


def _private_key() -> bytes:
    # Slow to import, and most simulations have no control plane.
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    return ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
