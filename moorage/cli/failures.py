"""Reports why a command failed."""

import logging
import sys

import click

from moorage.cli.console import Screen
from moorage.cli.exits import BadInput, Exit
from moorage.cli.views.format import error_line
from moorage.model.errors import CloudError, ErrorInfo, error_info
from moorage.runtime.errors import Unavailable
from moorage.stackfile.problems import InvalidStack


class Interrupted(Exception):
    """Ctrl-C, with a run left under way."""

    def __init__(self, stack: str, advice: str) -> None:
        self.stack, self.advice = stack, advice


def report_failure(error: Exception, *, as_json: bool) -> Exit:
    screen = Screen(as_json)
    status, info = _explain(error)
    problems = error.problems if isinstance(error, InvalidStack) else []
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        error.show()
    elif status == Exit.INTERRUPTED:
        screen.note(" ".join(filter(None, ["Interrupted.", info.advice])), "yellow")
    elif problems:
        for problem in problems:
            screen.tell(error_line(str(problem), severity=problem.severity))
    else:
        for line in info.message.split("\n") if isinstance(error, BadInput) else [info.message]:
            screen.tell(error_line(line, info.advice))
    screen.document(
        {
            "stack": getattr(error, "stack", None),
            "outcome": None if status == Exit.INTERRUPTED else "failed",
            "resources": {},
            "error": info.model_dump(),
            "problems": [vars(problem) for problem in problems],
        }
    )
    return status


def _explain(error: Exception) -> tuple[Exit, ErrorInfo]:
    match error:
        case Interrupted() | click.Abort():
            advice = getattr(error, "advice", None)
            return Exit.INTERRUPTED, error_info("transient", "interrupted", advice)
        case click.UsageError():
            command = error.ctx.command_path if error.ctx else "moorage"
            advice = f"see `{command} --help`"
            return Exit.BAD_INPUT, error_info("invalid", error.format_message(), advice)
        case InvalidStack() | BadInput():
            return Exit.BAD_INPUT, error_info("invalid", str(error), getattr(error, "advice", None))
        case CloudError():
            return Exit.FAILED, error.info
        case Unavailable():
            return Exit.FAILED, error_info("transient", str(error), error.advice)
    if (service := sys.modules.get("temporalio.service")) and isinstance(error, service.RPCError):
        advice = "any run carries on; run the same command again"
        return Exit.FAILED, error_info("transient", f"Temporal did not answer: {error}", advice)
    logger = logging.getLogger(__name__)
    if logger.hasHandlers():
        logger.error("the command failed", exc_info=error)
    advice = "set MOORAGE_LOG to a file and run it again for the details"
    return Exit.FAILED, error_info("internal", f"{type(error).__name__}: {error}", advice)
