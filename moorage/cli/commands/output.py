"""`output`: what a stack's resources turned out to be, for scripts."""

import dataclasses
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from moorage.cli.console import Screen
from moorage.cli.exits import BadInput, Exit
from moorage.cli.inputs import read_name_or_stack
from moorage.cli.options import Source
from moorage.cli.sessions import in_session, report_of
from moorage.cli.views.format import clean
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.report import Report
from moorage.stackfile.suggestions import choose_from

if TYPE_CHECKING:
    from moorage.runtime.client.session import Session


def output(source: Source, as_json: bool) -> Exit:
    screen = Screen(as_json)
    first, *keys = source.files
    if len(keys) > 1:
        raise BadInput("give one stack and at most one key", "see `moorage output --help`")
    target = read_name_or_stack(dataclasses.replace(source, files=(first,)), screen)

    async def job(session: "Session") -> Exit:
        report = await report_of(session, target if isinstance(target, str) else target["name"])
        found = select(report, keys[0]) if keys else outputs_of(report)
        bare = isinstance(found, str) and not as_json
        print(clean(found) if bare else json.dumps(found, indent=2))
        return Exit.DONE

    return in_session(screen, job)


def outputs_of(report: Report) -> dict[str, Json]:
    return {
        key: status.outputs
        for key, status in report.resources.items()
        if status.outputs and status.state not in ("deleted", "released")
    }


def select(report: Report, key: str) -> Any:
    """`key` is `resource` or `resource.output`."""
    resource, dot, name = key.partition(".")
    _require(resource, report.resources, f"`{report.stack}` has no resource")
    outputs = outputs_of(report).get(resource)
    if outputs is None:
        state = report.resources[resource].state.replace("_", " ")
        raise CloudError("not_ready", f"`{resource}` has no outputs; its state is {state}")
    if not dot:
        return outputs
    _require(name, outputs, f"`{resource}` has no output")
    return outputs[name]


def _require(name: str, known: Mapping[str, object], complaint: str) -> None:
    if name not in known:
        raise BadInput(f"{complaint} `{name}`", choose_from(name, known))
