"""A replay of `keep` as a picture: a lane for each candidate, with its stock and its pools."""

from collections.abc import Iterable

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from moorage.replay.controller import Replay
from moorage.replay.market import Market

_COLOURS = {
    "in stock": "#d9d9d9",
    "pool starting": "#56b4e9",
    "pool ready": "#003f6b",
    "no pool ready": "#d55e00",
}


def figure_of(market: Market, replay: Replay, title: str) -> Figure:
    zones = [*market.stock, None]
    unit, size = ("days", 86400) if market.seconds > 3 * 86400 else ("hours", 3600)
    figure = Figure(figsize=(10, 2 + 0.45 * len(zones)), layout="constrained")
    panel = figure.subplots()

    def draw(lane: int, what: str, height: float, spans: Iterable[tuple[float, float]]) -> None:
        bars = [((start - market.span.start) / size, (end - start) / size) for start, end in spans]
        # Minutes are thinner than a pixel on a long trace, so the gaps get an outline.
        outline = 0.4 if what == "no pool ready" else 0
        panel.broken_barh(bars, (lane - height / 2, height), color=_COLOURS[what], lw=outline)

    for lane, zone in enumerate(zones):
        pools = [pool for pool in replay.pools if pool.zone == zone]
        draw(lane, "in stock", 0.8, market.stock[zone] if zone else [market.span])
        draw(lane, "pool starting", 0.4, [(p.requested, min(p.ready, p.ended)) for p in pools])
        draw(lane, "pool ready", 0.4, [(p.ready, p.ended) for p in pools if p.was_ready])
    draw(len(zones), "no pool ready", 0.4, market.gaps(replay.pools))

    score = market.score(replay.pools)
    summary = f"{score.availability:.2%} available, at {score.cost:.2f} of the on-demand cost"
    labels = [*(f"{zone} spot" for zone in market.stock), "on-demand", "unavailable"]
    panel.set_title(f"{title}: {summary}", loc="left", size=10, parse_math=False)
    panel.set_yticks(range(len(labels)), labels, parse_math=False)
    panel.set(xlabel=unit, xlim=(0, market.seconds / size), ylim=(len(labels) - 0.5, -0.5))
    panel.tick_params(axis="y", length=0)
    panel.spines[["top", "right", "left"]].set_visible(False)
    legend = [Patch(color=colour, label=what) for what, colour in _COLOURS.items()]
    figure.legend(handles=legend, loc="outside lower center", ncols=4, frameon=False)
    return figure
