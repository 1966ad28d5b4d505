"""How every command starts and ends."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from moorage.cli.exits import Exit
from moorage.runtime import memory


class Program(click.Group):
    """A command returns its exit status. Whatever it raises is reported without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def main(  # type: ignore[override]
        self, args: Sequence[str] | None = None, prog_name: str | None = None, **extra: Any
    ) -> NoReturn:
        _start_quickly()
        given = sys.argv[1:] if args is None else args
        # Click would take the file in `--simulate stack.yaml` for the scenario.
        words = ["--simulate=" if word == "--simulate" else word for word in given]
        try:
            status = super().main(words, prog_name, standalone_mode=False, **extra)
        except Exception as error:
            from moorage.cli.failures import report_failure

            status = report_failure(error, as_json="--json" in words)
        if status == Exit.INTERRUPTED:
            _exit_at_once(status)
        gc.freeze()
        sys.exit(status)


def _start_quickly() -> None:
    memory.schedule_collections()
    # Pydantic would read the metadata of every installed package, in search of plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


def _exit_at_once(status: int) -> NoReturn:
    """Exit without waiting for threads that are in a cloud call or reading standard input."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
