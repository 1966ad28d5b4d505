"""`import`: another tool's files as a stack file."""

import os

import click

from moorage.activities.providers.registry import Registry
from moorage.cli.console import Screen
from moorage.cli.exits import Exit
from moorage.cli.options import Source
from moorage.model.base import Json
from moorage.stackfile.importers import convert
from moorage.stackfile.problems import InvalidStack, Problem
from moorage.stackfile.validation import parse


def import_files(source: Source, adopt: bool) -> Exit:
    screen = Screen()
    converted = convert(source.files, name=source.name, variables=source.variables, adopt=adopt)
    # As bytes, so that the file is UTF-8 whatever the terminal's encoding.
    click.echo(converted.text.encode(), nl=False)
    # The file is still the best start, so what the SDKs would refuse in it is only pointed out.
    for problem in [*converted.problems, *_refused_by_sdks(converted.document)]:
        screen.warn(str(problem))
    for line in (converted.handover or "").splitlines():
        screen.note(line)
    return Exit.DONE


def _refused_by_sdks(document: Json) -> list[Problem]:
    registry = Registry(os.environ)
    try:
        parse(document, check=lambda resource: registry.adapter(resource.kind).check(resource))
    except InvalidStack as invalid:
        return [problem for problem in invalid.problems if problem.severity == "error"]
    return []
