"""Standard output holds the result, and standard error all the rest.

Rich is imported on first use, so that a command starts its run first and loads it meanwhile.
"""

import asyncio
import contextlib
import json
import sys
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import BaseModel

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.text import Text

_UNWRAPPED = 100_000
"""The width for output that is not a terminal, so that long lines are not wrapped."""


class Screen:
    def __init__(self, as_json: bool = False) -> None:
        self.as_json = as_json
        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):
                stream.reconfigure(errors="replace")  # Not every locale has the symbols.

    @cached_property
    def errors(self) -> "Console":
        return _console(stderr=True)

    @property
    def is_live(self) -> bool:
        return self.errors.file.isatty() and self.errors.is_interactive

    @property
    def can_ask(self) -> bool:
        return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())

    def tell(self, view: "RenderableType") -> None:
        show(self.errors, view)

    def note(self, words: str, style: str = "") -> None:
        self.tell(_text(words, style))

    def notice(self, words: str) -> None:
        self.note(words, "cyan")

    def warn(self, words: str) -> None:
        from moorage.cli.views.format import error_line

        self.tell(error_line(words, severity="warning"))

    def result(self, view: "RenderableType", document: object = None) -> None:
        show(self.errors if self.as_json else _console(stderr=False), view)
        if document is not None:
            self.document(document)

    def document(self, document: object) -> None:
        if self.as_json:
            print(json.dumps(document, indent=2, default=_plain), flush=True)

    @contextlib.contextmanager
    def busy(self, words: str) -> Iterator[None]:
        """A spinner on a terminal, and a line elsewhere."""
        if self.is_live:
            with self.errors.status(_text(words)):
                yield
        else:
            self.note(words)
            yield

    async def confirm(self, question: str) -> bool:
        """Read the answer in a thread, so that workers keep running and Ctrl-C still works."""
        loop = asyncio.get_running_loop()
        answers = asyncio.Queue[str]()

        def read() -> None:
            loop.call_soon_threadsafe(answers.put_nowait, sys.stdin.readline())

        self.errors.print(_text(f"{question} [y/N]", "bold"), end=" ")
        threading.Thread(target=read, daemon=True).start()
        return (await answers.get()).strip().lower() in ("y", "yes")


def show(console: "Console", view: "RenderableType") -> None:
    if console.file.isatty():
        console.print(view, crop=False)
        return
    with console.capture() as captured:
        console.print(view)
    for line in captured.get().splitlines():
        print(line.rstrip(), file=console.file, flush=True)


def _text(words: str, style: str = "") -> "Text":
    from moorage.cli.views.format import text

    return text(words, style)


def _console(*, stderr: bool) -> "Console":
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _UNWRAPPED
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def _plain(value: BaseModel) -> object:
    return value.model_dump(mode="json")
