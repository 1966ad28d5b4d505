"""`init`: a first stack file."""

import os
from pathlib import Path

import click

from moorage.cli import options, templates
from moorage.cli.exits import BadInput, Exit
from moorage.cli.templates import TEMPLATES, Template

_STACK = "stack.yaml"
_SCHEMA = "moorage.schema.json"
_LISTING = "\n".join(f"  {name:<11} {each.summary}" for name, each in TEMPLATES.items())


@click.command(epilog=f"\b\nTemplates, of which the first is the default:\n{_LISTING}")
@click.argument(
    "template", type=click.Choice(list(TEMPLATES)), required=False, metavar="[TEMPLATE]"
)
@options.as_json
def init(template: str | None, as_json: bool) -> int:
    """Write a stack file to start from, in this folder."""
    import json

    from rich.console import Group

    from moorage.cli.console import Screen
    from moorage.cli.views.format import command, text
    from moorage.stackfile.schema import stack_schema

    name = template or next(iter(TEMPLATES))
    contents = _contents(TEMPLATES[name])
    if taken := [file for file in contents if os.path.lexists(file)]:
        message = f"{taken[0]} exists already, so nothing was written"
        raise BadInput(message, "move it away, or run `moorage init` in another folder")
    if not os.path.lexists(_SCHEMA):
        contents[_SCHEMA] = json.dumps(stack_schema(), indent=2) + "\n"
    _write(contents)

    steps = [
        f"moorage up {_STACK} --simulate  # rehearses it, with no cloud account",
        f"moorage plan {_STACK}  # once you have put your own values in it",
        *([] if template else ["moorage init --help  # lists the other templates"]),
    ]
    done = text(f"✓ Wrote {', '.join(contents)}, to {TEMPLATES[name].summary}", "green")
    view = Group(done, text(""), text("Next", "bold"), *map(command, steps))
    Screen(as_json).result(view, {"template": name, "files": list(contents)})
    return Exit.DONE


def _contents(template: Template) -> dict[str, str]:
    from importlib.resources import files  # It would add a tenth to `--help`.

    def read(name: str) -> str:
        return files(templates).joinpath(name).read_text("utf-8")

    stack = read(template.stack).replace(f"examples/{template.stack}", _STACK)
    manifests = {name: read(name) for name in template.manifests}
    return {_STACK: f"# yaml-language-server: $schema={_SCHEMA}\n{stack}", **manifests}


def _write(contents: dict[str, str]) -> None:
    """The stack file goes last, so that it never names a file that could not be written."""
    for name, content in reversed(contents.items()):
        try:
            Path(name).parent.mkdir(exist_ok=True)
            with Path(name).open("x", encoding="utf-8") as file:
                file.write(content)
        except OSError as error:
            raise BadInput(
                f"{error.filename or name}: cannot be written: {error.strerror}"
            ) from None
