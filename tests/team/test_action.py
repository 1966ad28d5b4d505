import json
import shutil
import threading
import time
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from moorage.runtime.embedded.install import fetched
from tests.support.action import ACTION, STEPS, Job
from tests.support.checkout import ROOT, run
from tests.support.clock import fast_forward
from tests.support.waiting import until

EXAMPLES = ROOT / "examples/ci"
AWKWARD = "<b>bold</b> ```\n```\n# [link](x) \x1b[31mred\r::error::false ##[error]alarm 100%0A"
PREVIEW = {"file": "preview.yaml", "name": "pr-7", "variables": "tag=abc\n"}


@pytest.fixture(autouse=True)
def workspace(cli):
    shutil.copy(EXAMPLES / "preview.yaml", cli.folder)


def assert_stays_text(ended, place):
    (annotation,) = ended.commands
    assert annotation.startswith(f"::error {place}::")
    assert "##[" not in annotation
    assert "\x1b" not in ended.log + ended.summary
    blocks = MarkdownIt().parse(ended.summary)
    assert [block.type for block in blocks] == ["heading_open", "inline", "heading_close", "fence"]
    assert "<b>bold</b>" in blocks[-1].content
    return annotation


def held_at_its_create(job, sim):
    """A job whose endpoint exists, though it has not heard so yet."""
    created, release = threading.Event(), threading.Event()
    sim.after("*CreateEndpoint", lambda _: (created.set(), release.wait(60)))
    process = job.start(command="up", **PREVIEW)
    assert created.wait(200)
    return process, release


def test_no_input_is_interpolated_into_a_script():
    assert [name for name, step in STEPS.items() if "${{" in step.get("run", "")] == []
    assert set(STEPS["moorage"]["env"]) == {f"INPUT_{name.upper()}" for name in ACTION["inputs"]}


def test_a_mistake_is_annotated_at_its_line_and_stays_text(cli):
    kind = json.dumps("<b>bold</b>\n```\n::error::\x1b[31m")
    (cli.folder / "a,b.yaml").write_text(f"name: t\nresources:\n  x:\n    kind: {kind}\n")
    ended = Job(cli).run(command="up", file="a,b.yaml")
    assert (ended.status, ended.outputs["outcome"]) == (2, "failed")
    assert_stays_text(ended, "file=a%2Cb.yaml,line=4")


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"command": "$(touch x)\n::warning::"}, "`command` is plan"),
        ({"command": "up"}, "needs the input `file`"),
        ({"command": "up", "file": "preview.yaml", "consent": "maybe"}, "true or false"),
    ],
)
def test_bad_inputs_are_named(cli, inputs, words):
    ended = Job(cli).run(**inputs)
    (annotation,) = ended.commands
    assert ended.status == 2
    assert words in annotation
    assert not (cli.folder / "x").exists()


@pytest.mark.slow
def test_a_clouds_message_stays_text(cli, sim):
    refusal = {"status": 400, "code": "ValidationException", "message": AWKWARD}
    sim.inject("sagemaker:CreateModel", error=refusal, times="always")
    ended = Job(cli).run(command="up", **PREVIEW)
    assert (ended.status, ended.outputs["outcome"]) == (1, "failed")
    assert "100%250A" in assert_stays_text(ended, "file=preview.yaml,line=7")


@pytest.mark.slow
def test_a_pull_requests_life_on_runners_that_share_nothing(cli, sim):
    planned = Job(cli, "plan").run(command="plan", **PREVIEW)
    assert (planned.status, planned.outputs["changes"], sim.ledger.writes()) == (0, "true", [])
    assert "1 to create" in planned.summary

    raised = Job(cli, "up").run(command="up", **PREVIEW)
    assert (raised.status, raised.outputs["outcome"], raised.commands) == (0, "ready", [])
    (live,) = sim.ledger.live("sagemaker.endpoint")
    assert json.loads(raised.outputs["outputs"])["chat"]["name"] == live.name
    assert {*planned.outputs, *raised.outputs} == set(ACTION["outputs"])

    assert Job(cli, "early").run(command="reap", regions="us-east-1").status == 0
    assert sim.ledger.live("sagemaker.endpoint")

    assert Job(cli, "down").run(command="down", **PREVIEW).outputs["outcome"] == "deleted"
    assert sim.ledger.live() == []


@pytest.mark.slow
async def test_reap_deletes_what_no_job_did(cli, sim):
    file = cli.folder / "preview.yaml"
    file.write_text(file.read_text().replace("ttl: 8h", "ttl: 1s"))
    report = Path(Job(cli, "up").run(command="up", **PREVIEW).outputs["report"])
    assert sim.ledger.created("sagemaker.endpoint")
    await until(lambda: time.time() > json.loads(report.read_text())["expires"])
    reaped = Job(cli, "reap").run(command="reap", regions="us-east-1")
    assert (reaped.status, reaped.outputs["outcome"], sim.ledger.live()) == (0, "done", [])


@pytest.mark.slow
def test_a_retry_on_another_runner_makes_nothing_twice(cli, sim):
    process, release = held_at_its_create(Job(cli, "lost"), sim)
    process.kill()
    release.set()
    assert Job(cli, "retry").run(command="up", **PREVIEW).outputs["outcome"] == "ready"
    assert len(sim.ledger.created("sagemaker.endpoint")) == 1


@pytest.mark.slow
def test_a_cancelled_job_clears_what_is_half_made(cli, sim):
    job = Job(cli)
    assert job.run("cancel", **PREVIEW).status == 0  # Before there is any run.
    sim.scenario.durations.endpoint = 3600
    process, release = held_at_its_create(job, sim)
    process.terminate()
    release.set()
    assert job.finish(process).status == 130
    cancelling = job.start("cancel", **PREVIEW)
    assert any("Staying to remove" in line for line in cancelling.stderr)
    fast_forward(sim)
    assert job.finish(cancelling).status == 0
    assert sim.ledger.live() == []


@pytest.mark.slow
def test_the_action_installs_itself_once(cli, checkout):
    job = Job(cli, installed=False)
    job.environ["GITHUB_ACTION_PATH"] = str(checkout)
    for _ in range(2):
        installed = job.run("install")
        assert installed.status == 0, installed.log
    (folder,) = (job.temp / "PATH").read_text().splitlines()
    assert "version" in run(f"{folder}/moorage", "--version")
    assert job.run(command="plan", **PREVIEW).outputs["changes"] == "true"


@pytest.mark.slow
def test_actionlint_passes_the_example_and_the_actions_scripts(tmp_path):
    actionlint = fetched("actionlint", "actionlint >=1.7,<2", "shellcheck")
    workflows = tmp_path / ".github/workflows"
    workflows.mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    example = (EXAMPLES / "github-preview.yml").read_text()
    (workflows / "preview.yml").write_text(example.replace("your-org/moorage@main", "./"))
    # It does not look into an action's steps, so they are given to it as a workflow.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    as_workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    (workflows / "steps.yml").write_text(yaml.safe_dump(as_workflow))
    run("git", "init", cwd=tmp_path)
    assert run(actionlint, f"-shellcheck={actionlint.with_name('shellcheck')}", cwd=tmp_path) == ""


@pytest.mark.slow
def test_the_gitlab_examples_scripts(cli, sim):
    jobs = yaml.safe_load((EXAMPLES / "gitlab-ci.yml").read_text())

    def play(job, part="script", **variables):
        path = f"{Job(cli, job + part).temp}/moorage/bin:{cli.environ['PATH']}"
        variables |= {"STACK": "mr-7", "CI_COMMIT_SHA": "abc", "PATH": path}
        run("sh", "-ec", "\n".join(jobs[job][part]), cwd=cli.folder, env=cli.environ | variables)

    play("preview")
    play("preview", "after_script", CI_JOB_STATUS="canceled")
    play("reap")
    (live,) = sim.ledger.live("sagemaker.endpoint")
    assert (cli.folder / "preview.env").read_text() == f"ENDPOINT={live.name}\n"
    play("stop-preview")
    assert sim.ledger.live() == []
