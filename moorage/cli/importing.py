"""`import`: another tool's files as a stack file."""

import click

from moorage.cli.exits import Exit
from moorage.cli.options import Source
from moorage.cli.screen import Screen
from moorage.cli.views.words import error_line
from moorage.spec.importers import convert


def import_files(source: Source, adopt: bool) -> Exit:
    screen = Screen()
    converted = convert(source.files, name=source.name, variables=source.variables, adopt=adopt)
    # As bytes, so that the file is UTF-8 whatever the terminal's encoding.
    click.echo(converted.text.encode(), nl=False)
    for problem in converted.problems:
        screen.tell(error_line(str(problem), severity="warning"))
    for line in (converted.handover or "").splitlines():
        screen.note(line)
    return Exit.DONE
