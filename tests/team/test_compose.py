"""No container runs here. The files are validated, and their commands run as plain processes."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import requests
import yaml

from moorage.activities.providers.registry import is_simulated
from moorage.runtime.embedded.binary import temporal_binary
from moorage.runtime.embedded.install import fetched
from moorage.runtime.ports import free_port
from tests.support.checkout import ROOT, run
from tests.support.cli import finish
from tests.support.stacks import endpoint, stack

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
SIMULATOR_PORT, HEALTH_PORT, GATEWAY_PORT = "4599", "8081", "7200"


def instructions(word):
    return re.findall(rf"^{word} (.*)", DOCKERFILE, re.MULTILINE)


def test_images_are_pinned_and_ports_are_on_loopback():
    images = [each["image"] for each in SERVICES.values() if "image" in each]
    for image in [*images, *instructions("FROM")]:
        assert re.search(r":\d+\.\d+", image)
    for port in (port for each in SERVICES.values() for port in each.get("ports", [])):
        assert port.startswith("127.0.0.1:")
    assert instructions("USER") == ["1000"]


def test_the_simulated_worker_is_kept_apart_from_the_real_one(sim):
    real, simulated = SERVICES["worker"], SERVICES["simulated-worker"]
    printed = json.dumps(sim.environment()).replace(sim.url, f"http://127.0.0.1:{SIMULATOR_PORT}")
    assert json.loads(printed).items() <= simulated["environment"].items()
    assert is_simulated(simulated["environment"])
    assert not is_simulated(real["environment"])
    assert simulated["environment"]["TEMPORAL_NAMESPACE"] != "default"
    assert (simulated["volumes"], simulated.get("env_file")) == (["access:/access:ro"], None)


def test_only_the_gateway_listens_outside_the_loopback_of_temporal_and_its_database():
    private = {n for n, each in SERVICES.items() if each.get("network_mode") == "service:network"}

    assert private == {"postgres", "schema", "temporal", "namespaces", "gateway"}
    assert "listen_addresses=127.0.0.1" in SERVICES["postgres"]["command"]
    assert SERVICES["temporal"]["environment"]["BIND_ON_IP"] == "127.0.0.1"
    assert "environment" not in SERVICES["ui"]
    assert {name for name, each in SERVICES.items() if "ports" in each} == {"network", "traces"}


@pytest.mark.slow
@pytest.mark.parametrize("profile", ["", "simulated"])
def test_compose_accepts_the_file(profile):
    compose = fetched("docker-compose", "docker-compose >=2.24")
    environ = os.environ | {"COMPOSE_PROFILES": profile}
    names = run(compose, "config", "--services", cwd=ROOT, env=environ).split()
    assert set(SERVICES) - set(names) == (set() if profile else {"simulator", "simulated-worker"})


@pytest.fixture
def image(checkout, tmp_path):
    """The folder of programs that the build stage makes, from what .dockerignore lets through."""
    context = tmp_path / "context"
    context.mkdir()
    for name in re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        shutil.move(checkout / name, context)
    install = instructions("RUN")[0].replace("/opt/", f"{tmp_path}/")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    run("sh", "-ec", install, cwd=context, env=os.environ | {"PATH": path})
    shutil.rmtree(context)
    return tmp_path / "moorage/bin"


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_images_commands_serve_the_simulated_profile(image, temporal, cli):
    ports = {port: str(free_port()) for port in (SIMULATOR_PORT, HEALTH_PORT, GATEWAY_PORT)}
    ports |= {"/access": str(cli.folder), "network:": "127.0.0.1:", "0.0.0.0": "127.0.0.1"}
    web_port = str(free_port())

    def here(settings):
        return json.loads(
            re.sub("|".join(map(re.escape, ports)), lambda p: ports[p[0]], json.dumps(settings))
        )

    environ = here(SERVICES["simulated-worker"]["environment"]) | {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "",
        "PATH": os.pathsep.join([str(image), str(temporal_binary().parent), os.environ["PATH"]]),
    }

    def start(command, check):
        process = cli.spawn([*json.loads(instructions("ENTRYPOINT")[0]), *here(command)], **environ)
        quiet = {"env": cli.environ | environ, "capture_output": True}
        while subprocess.run(here(check), check=False, **quiet).returncode:
            assert process.poll() is None, process.communicate()
            time.sleep(0.2)
        return process

    private = cli.environ | environ | {"TEMPORAL_ADDRESS": temporal.address}
    for _ in range(2):
        run("sh", ROOT / "docker/namespaces.sh", "simulated", env=private)
    listed = run("temporal", "operator", "search-attribute", "list", env=private)
    assert set(re.findall(r"Moorage(\w+) +Keyword", listed)) == {"Stack", "Kind", "State"}

    gateway = SERVICES["gateway"]
    local = ["--folder", "/access", "--temporal", temporal.address]
    local += ["--ports", GATEWAY_PORT, web_port]
    start([*gateway["command"], *local], gateway["healthcheck"]["test"][1:])
    start(SERVICES["simulator"]["command"], SERVICES["simulator"]["healthcheck"]["test"][1:])
    check = json.loads(instructions("HEALTHCHECK")[0].partition("CMD")[2])
    worker = start(json.loads(instructions("CMD")[0]), check)
    file = cli.write(stack(chat=endpoint()))
    stranger = {name: environ[name] for name in ("TEMPORAL_ADDRESS", "TEMPORAL_NAMESPACE")}
    assert "export the lines" in cli.run("up", file, **stranger).stderr

    shown = cli.run("gateway", "--show", "--folder", cli.folder)
    owner = dict(re.findall(r"export (\w+)=(.*)", shown.stdout)) | stranger
    report = json.loads(cli.run("up", file, "--json", **owner).stdout)
    assert (report["outcome"], report["scope"]["simulated"]) == ("ready", True)
    by_variables = private | owner | {"TEMPORAL_CONFIG_FILE": "none"}
    assert report["run"] in run("temporal", "workflow", "list", env=by_variables)

    url = f"http://127.0.0.1:{web_port}/api/v1/namespaces/simulated/workflows"
    bearer = {"Authorization": f"Bearer {shown.stderr.partition('token=')[2].strip()}"}
    with requests.Session() as http:
        http.trust_env = False
        assert http.get(url).status_code == 401
        assert http.get(url, headers=bearer | {"Host": "other.example"}).status_code == 403
        assert report["run"] in http.get(url, headers=bearer).text
    worker.terminate()
    assert finish(worker).returncode == 0
