"""The results, as Markdown."""

import os
import platform
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

import psutil


@dataclass(frozen=True)
class Row:
    work: str
    moorage: str
    target: str = ""
    met: bool | None = None
    terraform: str = ""


def table(rows: Iterable[tuple[Row, float]]) -> str:
    """Each row comes with the load average at which its benchmark ended."""
    verdicts = {True: "yes", False: "**no**", None: ""}
    lines = [
        ["Work", "Terraform", "moorage", "Target", "Met", "Load"],
        ["---"] * 6,
        *(
            [row.work, row.terraform, row.moorage, row.target, verdicts[row.met], f"{load:.1f}"]
            for row, load in rows
        ),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def machine() -> str:
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{date.today()}: {platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"{memory:.0f} GiB, Python {platform.python_version()}"
    )
