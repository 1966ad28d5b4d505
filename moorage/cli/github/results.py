"""What a command's JSON document means for a job: annotations, outputs and a summary."""

import contextlib
import json
import time
from collections.abc import Mapping
from dataclasses import dataclass

from rich.console import Group, RenderableType

from moorage.cli.commands.output import outputs_of
from moorage.cli.github.inputs import Inputs
from moorage.cli.views.format import error_line
from moorage.cli.views.lists import reaping_view
from moorage.cli.views.plans import plan_view
from moorage.cli.views.summary import summary
from moorage.model.base import Json
from moorage.model.errors import ErrorInfo, error_info
from moorage.model.messages import Reaping
from moorage.model.plan import Plan
from moorage.model.report import Report, ResourceStatus
from moorage.stackfile import source_map
from moorage.stackfile.problems import InvalidStack, Problem


@dataclass(frozen=True)
class Result:
    view: RenderableType
    problems: list[Problem]
    outputs: dict[str, str]


def result_of(inputs: Inputs, document: Json) -> Result:
    if "problems" in document:
        return _of_failure(document)
    if inputs.command == "plan":
        return _of_plan(inputs, Plan.model_validate(document))
    if inputs.command == "reap":
        return Result(reaping_view(Reaping.model_validate(document), time.time()), [], {})
    return _of_report(inputs, Report.model_validate(document))


def _of_failure(document: Json) -> Result:
    problems = [Problem(**each | {"path": tuple(each["path"])}) for each in document["problems"]]
    problems = problems or [_problem(ErrorInfo.model_validate(document["error"]))]
    return Result(Group(*(error_line(str(problem)) for problem in problems)), problems, {})


def _of_plan(inputs: Inputs, plan: Plan) -> Result:
    problems = _at_their_lines(inputs, {step.key: step.error for step in plan.steps})
    outputs = {"stack": plan.stack, "changes": json.dumps(bool(plan.pending))}
    return Result(plan_view(plan), problems, outputs)


def _of_report(inputs: Inputs, report: Report) -> Result:
    errors = {key: _error_of(status) for key, status in report.resources.items()}
    problems = _at_their_lines(inputs, errors)
    if report.error:
        problems.append(_problem(report.error))
    if report.outcome == "needs_approval":
        problems.append(
            Problem((), "the plan needs approval", "review it, then set `consent: true`")
        )
    outputs = {
        "stack": report.stack,
        "outcome": str(report.outcome),
        "outputs": json.dumps(outputs_of(report)),
    }
    return Result(summary(report, time.time(), throwaway=True, with_plan=True), problems, outputs)


def _error_of(status: ResourceStatus) -> ErrorInfo | None:
    """A degraded pool fails the step, even if the cloud gave no error."""
    if status.state == "degraded" and not status.error:
        return error_info("not_ready", f"it is degraded: {status.note}")
    return status.error


def _at_their_lines(inputs: Inputs, errors: Mapping[str, ErrorInfo | None]) -> list[Problem]:
    """Each resource's error at its line in the stack file, plus the file's own warnings."""
    problems = [_problem(error, "resources", key) for key, error in errors.items() if error]
    with contextlib.suppress(InvalidStack):  # `down` also takes a stack's name for its file.
        loaded = inputs.load()
        problems = [*loaded.warnings, *(source_map.at(loaded.locate(p.path), p) for p in problems)]
    return problems


def _problem(error: ErrorInfo, *path: str) -> Problem:
    return Problem(path, error.message, error.advice)
