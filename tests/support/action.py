"""Playing GitHub's runner for the steps of action.yml."""

import re
import sys
from dataclasses import dataclass

import yaml

from tests.support.checkout import ROOT
from tests.support.cli import finish

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step["id"]: step for step in ACTION["runs"]["steps"]}


@dataclass
class Ended:
    status: int
    log: str
    outputs: dict
    summary: str

    @property
    def commands(self):
        """The lines that the runner would obey."""
        lines = re.split(r"[\r\n]", self.log)
        return [line for line in lines if line.lstrip().startswith("::") or "##[" in line]


class Job:
    """One job on a fresh machine, which has only the workspace and the cloud of any other."""

    def __init__(self, cli, name="job", *, installed=True):
        self.cli, self.temp = cli, cli.folder / name
        self.temp.mkdir()
        if installed:
            (self.temp / "moorage").symlink_to(sys.prefix)
        self.environ = {"RUNNER_TEMP": str(self.temp), "GITHUB_WORKSPACE": str(cli.folder)}
        self.environ["MOORAGE_HOME"] = str(cli.home / name)
        for file in ("OUTPUT", "STEP_SUMMARY", "PATH"):
            self.environ[f"GITHUB_{file}"] = str(self.temp / file)

    def start(self, step="moorage", /, **inputs):
        for file in ("OUTPUT", "STEP_SUMMARY"):
            (self.temp / file).write_text("")
        defaults = {name: each.get("default", "") for name, each in ACTION["inputs"].items()}
        context = {f"inputs.{name}": value for name, value in (defaults | inputs).items()}
        context["steps.python.outputs.python-path"] = sys.executable
        variables = {
            name: re.sub(r"\$\{\{ (\S+) \}\}", lambda use: context[use[1]], value)
            for name, value in STEPS[step]["env"].items()
        }
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", STEPS[step]["run"]]
        return self.cli.spawn(shell, **self.environ, **variables)

    def finish(self, process):
        done = finish(process)
        outputs = dict(x.split("=", 1) for x in (self.temp / "OUTPUT").read_text().splitlines())
        summary = (self.temp / "STEP_SUMMARY").read_text()
        return Ended(done.returncode, done.stdout + done.stderr, outputs, summary)

    def run(self, step="moorage", /, **inputs):
        return self.finish(self.start(step, **inputs))
