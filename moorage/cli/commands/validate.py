"""`validate`."""

from moorage.cli.console import Screen
from moorage.cli.exits import Exit
from moorage.cli.inputs import read_stack
from moorage.cli.options import Source
from moorage.cli.views.format import count, text


def validate(source: Source, as_json: bool) -> Exit:
    screen = Screen(as_json)
    loaded = read_stack(source, screen)
    name, size = loaded.stack.name, count(len(loaded.stack.resources), "resource")
    problems = [vars(warning) for warning in loaded.warnings]
    screen.result(
        text(f"✓ {name} is valid: {size}", "green"),
        {"stack": name, "outcome": "valid", "error": None, "problems": problems},
    )
    return Exit.DONE
