"""Talking to a GitHub runner, so that no name or message is taken for a command or for markup."""

import io
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rich.console import Console, RenderableType

from moorage.cli.console import show
from moorage.cli.views.format import clean
from moorage.stackfile.problems import Problem

_SUMMARY_WIDTH = 120
_SUMMARY_CHARACTERS = 200_000
"""GitHub drops a summary of more than 1 MiB."""


def annotate(problem: Problem) -> None:
    message = _escaped(str(replace(problem, file=None, line=None)), "%")
    place = ""
    if problem.file and problem.line:
        file = os.path.relpath(problem.file, os.environ.get("GITHUB_WORKSPACE"))
        place = f" file={_escaped(file, '%:,')},line={problem.line}"
    print(f"::{problem.severity}{place}::{message}", flush=True)


def set_outputs(outputs: Mapping[str, str]) -> None:
    """Each value must be one line."""
    _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))


def add_summary(title: str, view: RenderableType) -> None:
    """The view goes in a code block, whose fence is longer than any inside it."""
    page = io.StringIO()
    show(Console(file=page, width=_SUMMARY_WIDTH, color_system=None, markup=False), view)
    body = page.getvalue().strip("\n")[:_SUMMARY_CHARACTERS]
    fence = "`" * (max(map(len, re.findall("`+", body)), default=0) + 3)
    _append("GITHUB_STEP_SUMMARY", f"### {title}\n\n{fence}text\n{body}\n{fence}\n")


def _escaped(words: str, special: str) -> str:
    return "".join(f"%{ord(c):02X}" if c in special else c for c in clean(words))


def _append(variable: str, content: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(content)
