"""A stand-in for every node's kubelet. It runs no container: it only says that they run."""

import contextlib
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_PAUSE = 0.3


class Kubelet:
    def __init__(self, plane):
        self.failures = {}
        """Image to the reason why its containers wait, such as `ImagePullBackOff`."""
        self.exit_codes = {}
        """Image to the code with which its containers end at once."""
        self.log = ""
        """What every container has written."""
        self.log_requests = []
        self.may_start = lambda pod: True
        """A pod that may not start yet stays Pending."""
        self.may_stop = lambda pod: True
        """A deleted pod that may not stop yet stays Terminating."""
        self.ip_of = lambda pod: "127.0.0.1"
        self._server, self._session = plane.server, plane.session()
        self._certificate, self._exits = plane.certificate, contextlib.ExitStack()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self):
        self._thread.start()

    def stop(self):
        self._stopping.set()
        self._thread.join()
        self._session.close()
        self._exits.close()

    def serve_logs(self):
        """The loopback port on which the API server can ask for logs."""
        kubelet = self

        class Logs(BaseHTTPRequestHandler):
            def do_GET(self):
                kubelet.log_requests.append(self.path)
                body = kubelet.log.encode()
                self.send_response_only(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._certificate, self._certificate.with_suffix(".key"))
        server = self._exits.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Logs))
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self._exits.callback(server.shutdown)
        return server.server_port

    def _run(self):
        bound = f"{self._server}/api/v1/pods?fieldSelector=spec.nodeName!=&resourceVersion=0"
        while not self._stopping.wait(_PAUSE):
            for pod in self._session.get(bound, timeout=60).json()["items"]:
                self._tend(pod)

    def _tend(self, pod):
        url = "{}/api/v1/namespaces/{namespace}/pods/{name}".format(self._server, **pod["metadata"])
        if "deletionTimestamp" in pod["metadata"]:
            if self.may_stop(pod):
                self._session.delete(url, json={"gracePeriodSeconds": 0}, timeout=60)
            return
        if pod["status"]["phase"] in ("Succeeded", "Failed"):
            return
        containers = [self._container(each) for each in pod["spec"]["containers"]]
        said = [each["state"] for each in pod["status"].get("containerStatuses", [])]
        if said == [each["state"] for each in containers] or not self.may_start(pod):
            return
        ready = all(each["ready"] for each in containers)
        status = {
            "phase": "Running" if ready or pod["status"]["phase"] == "Running" else "Pending",
            "podIP": self.ip_of(pod),
            "podIPs": [{"ip": self.ip_of(pod)}],
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "containerStatuses": containers,
        }
        ends = [each["state"].get("terminated") for each in containers]
        if all(ends):
            status["phase"] = "Failed" if any(end["exitCode"] for end in ends) else "Succeeded"
        headers = {"Content-Type": "application/strategic-merge-patch+json"}
        self._session.patch(f"{url}/status", json={"status": status}, headers=headers, timeout=60)

    def _container(self, container):
        name, image = container["name"], container["image"]
        reason = self.failures.get(image)
        waiting = {"waiting": {"reason": reason, "message": f'{reason} for image "{image}"'}}
        status = {
            "name": name,
            "image": image,
            "imageID": "",
            "ready": not reason,
            "restartCount": 5 if reason == "CrashLoopBackOff" else 0,
            "state": waiting if reason else {"running": {"startedAt": "2025-01-01T00:00:00Z"}},
        }
        if reason == "CrashLoopBackOff":
            status["lastState"] = _ended(1)
        if image in self.exit_codes:
            status |= {"ready": False, "state": _ended(self.exit_codes[image])}
        return status


def _ended(code):
    times = dict.fromkeys(("startedAt", "finishedAt"), "2025-01-01T00:00:00Z")
    return {"terminated": {"exitCode": code, "reason": "Error" if code else "Completed", **times}}
