"""`schema` and `completion`: help for editors and shells."""

import json

import click
from click.shell_completion import shell_complete

from moorage.cli.exits import Exit


def schema() -> Exit:
    from moorage.stackfile.schema import stack_schema

    print(json.dumps(stack_schema(), indent=2))
    return Exit.DONE


def completion(program: click.Command, shell: str) -> Exit:
    return Exit(shell_complete(program, {}, "moorage", "_MOORAGE_COMPLETE", f"{shell}_source"))
