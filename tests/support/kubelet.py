"""A stand-in for every node's kubelet. It runs no container: it only says that they run."""

import threading

_PAUSE = 0.3


class Kubelet:
    def __init__(self, plane):
        self.failures = {}
        """Image to the reason why its containers wait, such as `ImagePullBackOff`."""
        self.may_start = lambda pod: True
        """A pod that may not start yet stays Pending."""
        self.may_stop = lambda pod: True
        """A deleted pod that may not stop yet stays Terminating."""
        self.ip_of = lambda pod: "127.0.0.1"
        self._server, self._session = plane.server, plane.session()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self):
        self._thread.start()

    def stop(self):
        self._stopping.set()
        self._thread.join()
        self._session.close()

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
        headers = {"Content-Type": "application/strategic-merge-patch+json"}
        self._session.patch(f"{url}/status", json={"status": status}, headers=headers, timeout=60)

    def _container(self, container):
        name, image = container["name"], container["image"]
        reason = self.failures.get(image)
        waiting = {"waiting": {"reason": reason, "message": f'{reason} for image "{image}"'}}
        return {
            "name": name,
            "image": image,
            "imageID": "",
            "ready": not reason,
            "restartCount": 5 if reason == "CrashLoopBackOff" else 0,
            "state": waiting if reason else {"running": {"startedAt": "2025-01-01T00:00:00Z"}},
        }
