"""Every write is applied, and the first reply to each is lost."""

import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from moorage.sim import Scenario, Simulator
from tests.support.cli import Cli, finish
from tests.support.kubernetes import kubeconfig
from tests.support.stacks import stack
from tests.support.world import World


@pytest.fixture
def lossy(control_plane, tmp_path):
    lossy = SimpleNamespace(lost=[], on_loss=lambda: None)

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {"Content-Type": self.headers["Content-Type"]}
            with control_plane.session() as session:
                url = control_plane.server + self.path
                reply = session.request(self.command, url, data=body, headers=headers, timeout=30)
            write = (self.command, self.path)
            if self.command != "GET" and "dryRun" not in self.path and write not in lossy.lost:
                lossy.lost.append(write)
                lossy.on_loss()
                return
            self.send_response_only(reply.status_code)
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST = do_PATCH = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        config = tmp_path / "config"
        config.write_text(kubeconfig({"server": f"http://127.0.0.1:{server.server_port}"}, {}))
        lossy.environ = {"KUBECONFIG": str(config)}
        yield lossy
        server.shutdown()


@pytest.fixture
def document(kubernetes):
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}
    place = {"cluster": {"context": "test"}, "namespace": kubernetes.namespace}
    return stack(app={"kind": "kubernetes.manifest", **place, "objects": settings})


async def test_up_and_down_finish(temporal, kubernetes, lossy, document):
    with Simulator(Scenario.quick()) as sim:
        async with World(temporal, sim, lossy.environ) as world:
            await world.ready(document)
            assert kubernetes.get("configmaps", "settings")
            assert (await world.down(document, yes=True)).outcome == "deleted"

    assert kubernetes.items("configmaps") == []
    assert [method for method, _ in lossy.lost] == ["POST", "PATCH", "PATCH", "DELETE", "DELETE"]


@pytest.mark.slow
def test_killing_the_cli_at_each_write(kubernetes, lossy, document, tmp_path):
    with Simulator(Scenario.quick()) as sim, Cli(tmp_path, sim, **lossy.environ) as cli:
        file, commands = cli.write(document), []
        lossy.on_loss = lambda: commands[-1].kill()

        def kills_before_it_ends(verb):
            commands.append(cli.start(verb, file, "--yes"))
            result = finish(commands[-1])
            if result.returncode == -signal.SIGKILL:
                return 1 + kills_before_it_ends(verb)
            assert result.returncode == 0, result.stderr
            return 0

        assert kills_before_it_ends("up") == 3
        names = {item["metadata"]["name"] for item in kubernetes.items("configmaps")}
        assert names == {"settings", "moorage-t-app"}
        assert kills_before_it_ends("down") == 2
        assert kubernetes.items("configmaps") == []
