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
import yaml

from moorage.activities.loopback import is_simulated
from moorage.runtime.binary import temporal_binary
from moorage.runtime.programs import fetched
from tests.support.checkout import ROOT, run
from tests.support.cli import finish
from tests.support.stacks import endpoint, stack
from tests.support.temporal import free_port

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
SIMULATOR_PORT, HEALTH_PORT = "4599", "8081"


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
    assert not {"volumes", "env_file"} & set(simulated)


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
    ports = {SIMULATOR_PORT: str(free_port()), HEALTH_PORT: str(free_port())}

    def here(settings):
        return json.loads(re.sub("|".join(ports), lambda p: ports[p[0]], json.dumps(settings)))

    environ = here(SERVICES["simulated-worker"]["environment"]) | {
        "TEMPORAL_ADDRESS": temporal.address,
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

    for _ in range(2):
        run("sh", ROOT / "docker/namespaces.sh", "simulated", env=cli.environ | environ)
    listed = run("temporal", "operator", "search-attribute", "list", env=cli.environ | environ)
    assert set(re.findall(r"Moorage(\w+) +Keyword", listed)) == {"Stack", "Kind", "State"}

    start(SERVICES["simulator"]["command"], SERVICES["simulator"]["healthcheck"]["test"][1:])
    check = json.loads(instructions("HEALTHCHECK")[0].partition("CMD")[2])
    worker = start(json.loads(instructions("CMD")[0]), check)
    report = json.loads(
        cli.run("up", cli.write(stack(chat=endpoint())), "--json", **environ).stdout
    )
    assert (report["outcome"], report["scope"]["simulated"]) == ("ready", True)
    worker.terminate()
    assert finish(worker).returncode == 0
