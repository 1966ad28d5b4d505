"""Standard output holds the result, and standard error all the rest."""

import asyncio
import contextlib
import json
import sys
import threading
from collections.abc import Iterator

from pydantic import BaseModel
from rich.console import Console, RenderableType

from moorage.cli.views.format import text

_UNWRAPPED = 100_000
"""The width for output that is not a terminal, so that long lines are not wrapped."""


class Screen:
    def __init__(self, as_json: bool = False) -> None:
        self.as_json = as_json
        self.errors = _console(stderr=True)
        self._results = self.errors if as_json else _console(stderr=False)

    @property
    def is_live(self) -> bool:
        return self.errors.file.isatty() and self.errors.is_interactive

    @property
    def can_ask(self) -> bool:
        return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())

    def tell(self, view: RenderableType) -> None:
        show(self.errors, view)

    def note(self, words: str, style: str = "") -> None:
        self.tell(text(words, style))

    def notice(self, words: str) -> None:
        self.note(words, "cyan")

    def result(self, view: RenderableType, document: object = None) -> None:
        show(self._results, view)
        if document is not None:
            self.document(document)

    def document(self, document: object) -> None:
        if self.as_json:
            print(json.dumps(document, indent=2, default=_plain), flush=True)

    @contextlib.contextmanager
    def busy(self, words: str) -> Iterator[None]:
        """A spinner on a terminal, and a line elsewhere."""
        if self.is_live:
            with self.errors.status(text(words)):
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

        self.errors.print(text(f"{question} [y/N]", "bold"), end=" ")
        threading.Thread(target=read, daemon=True).start()
        return (await answers.get()).strip().lower() in ("y", "yes")


def show(console: Console, view: RenderableType) -> None:
    if console.file.isatty():
        console.print(view, crop=False)
        return
    with console.capture() as captured:
        console.print(view)
    for line in captured.get().splitlines():
        print(line.rstrip(), file=console.file, flush=True)


def _console(*, stderr: bool) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="replace")  # Not every locale has the symbols.
    width = None if stream.isatty() else _UNWRAPPED
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def _plain(value: BaseModel) -> object:
    return value.model_dump(mode="json")
