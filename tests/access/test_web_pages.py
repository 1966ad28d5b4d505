"""What a web page can do with the embedded server's HTTP ports, and who gets the token."""

import stat
from urllib.parse import urlsplit

import psutil
import pytest
import requests

from tests.support.stacks import address, stack

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("access")]

WORKFLOWS = "/api/v1/namespaces/default/workflows"


@pytest.fixture
def http():
    with requests.Session() as session:
        session.trust_env = False
        yield session


def ports_of(served):
    processes = (served.cli.server(), psutil.Process(served.process.pid))
    sockets = [each for process in processes for each in process.net_connections("tcp")]
    return {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}


def test_no_port_answers_a_foreign_host_or_a_cross_site_post(served, http):
    served.up(stack("shop", ip=address()))
    down = '{"workflowType": {"name": "Down"}, "taskQueue": {"name": "moorage"}, "input": ["shop"]}'
    cross_site = {"Origin": "http://other.example", "Content-Type": "text/plain"}
    asks = [
        ("GET", WORKFLOWS, {"Host": "other.example"}, None),
        ("POST", f"{WORKFLOWS}/by-a-page", cross_site, down),
        ("POST", f"{WORKFLOWS}/shop:record/terminate", cross_site, "{}"),
    ]

    statuses = []
    for port in ports_of(served):
        for verb, path, headers, body in asks:
            try:
                url = f"http://127.0.0.1:{port}{path}"
                reply = http.request(verb, url, headers=headers, data=body, timeout=30)
            except requests.ConnectionError:  # It speaks only gRPC.
                continue
            statuses.append(reply.status_code)

    assert set(statuses) - {404} == {403}
    assert served.live("shop") == ["ip"]


def test_only_the_token_opens_the_api_and_the_cookie_does_not(served, http):
    def status(**headers):
        return http.get(served.ui + WORKFLOWS, headers=headers).status_code

    bearer = f"Bearer {served.token}"
    assert http.get(f"{served.ui}/?token=wrong").status_code == 401
    assert (status(), status(Authorization="Bearer é")) == (401, 401)
    assert status(Authorization=bearer) == 200
    assert status(Authorization=bearer, Host="other.example") == 403
    assert status(Authorization=bearer, Origin="http://127.0.0.1:1") == 403

    assert http.get(served.link).cookies
    assert served.token not in str(http.cookies)
    assert status() == 401
    malformed = http.post(f"{served.ui}{WORKFLOWS}/x", headers={"Authorization": bearer}, data="[1")
    assert malformed.status_code == 400


def test_the_secrets_are_in_no_log_or_argument_and_their_files_are_private(served):
    said = served.cli.run("up", served.cli.write(stack("quiet", ip=address()))).stderr
    folder = served.cli.home / "simulated"
    files = [folder / name for name in ("key", "web-ui.url", "temporal.toml")]
    secrets = [served.token, files[0].read_text(), files[2].read_text().split('"')[-2]]

    assert f"Watch it at http://{urlsplit(served.ui).netloc}/" in said
    public = [said, *served.exports().values(), *served.cli.server().cmdline()]
    public += [log.read_text() for log in folder.glob("*.log")]
    assert not [secret for secret in secrets if secret in " ".join(public)]
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}


def test_serve_prints_no_token_in_ci(cli):
    line = next(line for line in cli.start("serve", CI="true").stderr if "web UI" in line)

    assert "token=" not in line
    assert line.split()[-1] == str(cli.home / "simulated/web-ui.url")
