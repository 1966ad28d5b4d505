"""Small pieces of text. Whatever comes from a user or a cloud is shown through `text`."""

import json
import re
from collections.abc import Iterable, Mapping

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from moorage.model.graph import CloudIdentity

_ESCAPE_CODES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))")
_LINE_BREAKS = re.compile(r"[\t-\r\x85\u2028\u2029]+")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# What CI runners obey. Any word may come to lead a line, once the text is wrapped.
_CI_COMMANDS = re.compile(r"(?<!\S):(?=:)|#(?=#\w*\[)")


def clean(words: object) -> str:
    """One line that can neither drive a terminal nor command a CI runner."""
    line = _LINE_BREAKS.sub(" ", _ESCAPE_CODES.sub("", str(words)))
    return _CI_COMMANDS.sub(r"\g<0>\\", _UNPRINTABLE.sub("\ufffd", line))


def text(words: object, style: str = "") -> Text:
    return Text(clean(words), style, overflow="fold")


def joined(*parts: Text, by: str = " ") -> Text:
    return Text(by, "", overflow="fold").join(part for part in parts if part)


def command(line: str) -> Text:
    """Left for the terminal to wrap, so that it can be copied."""
    return Text(f"  {clean(line)}", "cyan", no_wrap=True, overflow="ignore")


def error_line(message: str, advice: str | None = None, severity: str = "error") -> Text:
    label = text(f"{severity}:", "bold red" if severity == "error" else "bold yellow")
    if advice:
        message = f"{message.rstrip('.')}{'.' if advice[0].isupper() else ';'} {advice}"
    return joined(label, text(message))


def grid(rows: Iterable[Iterable[RenderableType]], *headings: str, flexible: int = 1) -> Padding:
    """Indented columns, of which the last `flexible` may wrap."""
    cells = [list(row) for row in rows]
    table = Table(box=None, show_header=bool(headings), header_style="dim", pad_edge=False)
    width = len(headings) or max(map(len, cells), default=0)
    for index in range(width):
        heading = headings[index] if headings else ""
        table.add_column(heading, no_wrap=index < width - flexible, overflow="fold")
    for row in cells:
        table.add_row(*row)
    return Padding(table, (0, 0, 0, 2), expand=False)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def duration(seconds: float) -> str:
    whole = max(int(seconds), 0)
    for size, unit, part, part_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "m")):
        if whole >= size:
            return f"{whole // size}{unit}{whole % size // part:02}{part_unit}"
    return f"{whole // 60}m{whole % 60:02}s" if whole >= 60 else f"{whole}s"


def value(given: object) -> str:
    return given if isinstance(given, str) and given else json.dumps(given, ensure_ascii=False)


def candidate(fields: Mapping[str, object]) -> str:
    """`us-central1-a 4x nvidia-l4 spot`: where, then what."""
    rest = {name: given for name, given in fields.items() if given not in (None, "", [])}
    places = [rest.pop(name) for name in ("zone", "location", "region") if name in rest]
    many = rest.pop("count", 1)
    if "gpu" in rest and many != 1:
        rest["gpu"] = f"{many}x {rest['gpu']}"
    return " ".join(
        _word(name, given) for name, given in [*(("", p) for p in places[:1]), *rest.items()]
    )


def scope(identity: CloudIdentity) -> str:
    parts = [
        identity.project and f"project {identity.project}",
        identity.account and f"AWS account {identity.account}",
        identity.simulated and "simulated",
    ]
    return ", ".join(part for part in parts if part)


def _word(name: str, given: object) -> str:
    if isinstance(given, list):
        return ",".join(map(value, given))
    return given if isinstance(given, str) else f"{name}={value(given)}"
