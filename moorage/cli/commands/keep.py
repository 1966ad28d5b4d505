"""The `keep` commands and their options."""

from pathlib import Path
from typing import Any

import click

from moorage.cli import options


@click.group()
def keep() -> None:
    """Try `keep` settings on a trace of spot capacity."""


@keep.command()
@click.argument("trace", type=click.Path(path_type=Path))
@click.option(
    "--nodes", type=click.IntRange(1), default=1, show_default=True, help="The pool's size."
)
@click.option(
    "--delay",
    default="5m",
    metavar="DURATION",
    show_default=True,
    help="How long a pool takes to be ready. It is billed meanwhile.",
)
@click.option(
    "--spot-price", default=0.4, show_default=True, help="As a share of the on-demand price."
)
@click.option("--heal", metavar="DURATION|false", help="As `keep.heal`, and with its default.")
@click.option(
    "--return", "return_after", metavar="DURATION", help="As `keep.return`; off if unset."
)
@click.option("--trial", metavar="DURATION", help="As `keep.trial`, and with its default.")
@options.plot
@options.as_json
def simulate(**given: Any) -> int:
    """Replay TRACE through the policy that heals a pool and returns it to spot.

    TRACE is a CSV file with the columns time, zone and nodes: from that second on, the zone has so
    many spot nodes. The last row ends it. The candidates are its zones on spot, in order, then
    on-demand. It may hold 50 MB, 100 zones and 400 days.
    """
    from moorage.cli.commands import keep_simulate

    return keep_simulate.simulate(**given)
