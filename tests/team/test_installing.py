"""Installs into a clean environment, which has nothing of the checkout's."""

import sys

import pytest

from tests.support.checkout import run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def wheel(checkout):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir=dist", ".", cwd=checkout)
    (built,) = checkout.glob("dist/*.whl")
    return built


def git_url(checkout):
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-C", checkout)
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=Everything")
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_even_beside_a_users_own_modules(source, checkout, tmp_path):
    environment, project = tmp_path / "environment", tmp_path / "project"
    run(sys.executable, "-m", "venv", environment)
    run(environment / "bin/pip", "install", "-c", checkout / "constraints.txt", source(checkout))
    checkout.rename(tmp_path / "moved")
    project.mkdir()
    assert "demo is ready" in run(environment / "bin/moorage", "demo", cwd=project)

    for name in ("workflows", "activities", "worker"):
        (project / f"{name}.py").write_text("raise SystemExit('the wrong module was imported')")
    # Unlike the script, `-m` puts the folder on the import path.
    assert "demo is ready" in run(environment / "bin/python", "-m", "moorage", "demo", cwd=project)
