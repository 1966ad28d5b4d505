"""What `autoscale simulate` and `keep simulate` share."""

import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING

from moorage.cli.exits import BadInput
from moorage.stackfile.fields import to_seconds

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def seconds_in(option: str, given: str) -> float:
    try:
        return to_seconds(given)
    except ValueError as error:
        raise BadInput(f"{option}: {error}") from None


def check_plotting(path: Path | None) -> None:
    if path and not importlib.util.find_spec("matplotlib"):
        raise BadInput("--plot needs matplotlib", "install moorage[plot]")


def save_plot(figure: "Figure", path: Path) -> None:
    try:
        figure.savefig(path, dpi=130)
    except (OSError, ValueError) as error:
        raise BadInput(f"--plot: cannot write {path}: {error}") from None
