"""Every write is applied, and the first reply to each is lost."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from moorage.sim import Scenario, Simulator
from tests.support.kubernetes import kubeconfig
from tests.support.stacks import stack
from tests.support.world import World


@pytest.fixture
def lossy(control_plane):
    lost = []

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {"Content-Type": self.headers["Content-Type"]}
            with control_plane.session() as session:
                url = control_plane.server + self.path
                reply = session.request(self.command, url, data=body, headers=headers, timeout=30)
            write = (self.command, self.path)
            if self.command != "GET" and "dryRun" not in self.path and write not in lost:
                lost.append(write)
                return
            self.send_response_only(reply.status_code)
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST = do_PATCH = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", lost
        server.shutdown()


async def test_up_and_down_finish(temporal, kubernetes, lossy, tmp_path):
    url, lost = lossy
    (tmp_path / "config").write_text(kubeconfig({"server": url}, {}))
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}
    place = {"cluster": {"context": "test"}, "namespace": kubernetes.namespace}
    document = stack(app={"kind": "kubernetes.manifest", **place, "objects": settings})

    with Simulator(Scenario.quick()) as sim:
        async with World(temporal, sim, {"KUBECONFIG": str(tmp_path / "config")}) as world:
            await world.ready(document)
            assert kubernetes.get("configmaps", "settings")
            assert (await world.down(document, yes=True)).outcome == "deleted"

    assert kubernetes.items("configmaps") == []
    assert [method for method, _ in lost] == ["POST", "PATCH", "PATCH", "DELETE", "DELETE"]
