"""Runs one command for the action, and hands its result to the runner."""

import contextlib
import io
import json
import os
import sys
import tempfile

from moorage.cli.app import main
from moorage.cli.exits import BadInput, Exit
from moorage.cli.github import runner
from moorage.cli.github.inputs import Inputs
from moorage.cli.github.results import result_of
from moorage.model.base import Json
from moorage.stackfile.problems import InvalidStack, Problem


def act() -> int:
    inputs = Inputs(os.environ)
    if inputs.command == "cancel":
        return _cancel(inputs)
    try:
        status, document = _run(inputs.arguments())
    except BadInput as error:
        runner.annotate(Problem((), str(error)))
        runner.set_outputs({"outcome": "failed"})
        return Exit.BAD_INPUT
    result = result_of(inputs, document)
    for problem in result.problems:
        runner.annotate(problem)
    outputs = {"outcome": "failed" if status else "done", "report": _saved(document)}
    runner.set_outputs(outputs | result.outputs)
    runner.add_summary(f"moorage {inputs.command}", result.view)
    return status


def _cancel(inputs: Inputs) -> int:
    """A job that was cancelled before its run began has nothing to clear."""
    try:
        status, _ = _run(["cancel", "--json", inputs.load().stack.name])
    except (InvalidStack, BadInput):
        return Exit.DONE
    return Exit.DONE if status == Exit.BAD_INPUT else status


def _run(arguments: list[str]) -> tuple[int, Json]:
    """In this process, so that the runner's signals reach the command."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            main(arguments, prog_name="moorage")
        except SystemExit as ending:
            status = int(ending.code or 0)
    return status, json.loads(printed.getvalue())


def _saved(document: Json) -> str:
    folder = os.environ["RUNNER_TEMP"]
    with tempfile.NamedTemporaryFile("w", suffix=".json", dir=folder, delete=False) as file:
        json.dump(document, file, indent=2)
    return file.name


if __name__ == "__main__":
    sys.exit(act())
