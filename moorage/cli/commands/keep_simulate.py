"""`keep simulate`: a trace of spot capacity through the controller's policy."""

from pathlib import Path

from rich.console import Group, RenderableType

from moorage.autoscale.traces import BadTrace
from moorage.cli.commands.replaying import check_plotting, save_plot, seconds_in
from moorage.cli.console import Screen
from moorage.cli.exits import BadInput, Exit
from moorage.cli.views.format import count, duration, grid, text
from moorage.model.base import Json
from moorage.model.graph import KeepPolicy
from moorage.replay import baselines, trace_file
from moorage.replay.controller import Replay, replay
from moorage.replay.market import Market, Pool, Score

_MOST_TRIES = 100_000


def simulate(
    *,
    trace: Path,
    nodes: int,
    delay: str,
    spot_price: float,
    heal: str | None,
    return_after: str | None,
    trial: str | None,
    plot: Path | None,
    as_json: bool,
) -> Exit:
    check_plotting(plot)
    if not 0 <= spot_price <= 1:
        raise BadInput("--spot-price must be between 0 and 1", "give spot's share of on-demand")
    policy = _policy(heal, return_after, trial)
    market = _market(trace, nodes, seconds_in("--delay", delay), spot_price)
    if policy.return_after is not None and policy.return_after * _MOST_TRIES < market.seconds:
        least = duration(market.seconds / _MOST_TRIES + 1)
        raise BadInput("--return is too short for this trace", f"give at least {least}")

    played = replay(market, policy)
    score = market.score(played.pools)
    others = {
        "staying_put": baselines.staying_put(market),
        "on_demand": baselines.on_demand(market),
        "in_hindsight": baselines.in_hindsight(market),
    }
    if plot:
        from moorage.cli.views.keep_replays import figure_of

        save_plot(figure_of(market, played, trace.name), plot)
    document = {
        **score._asdict(),
        **market.span._asdict(),
        "zones": list(market.stock),
        "heals": played.moves["heal"],
        "returns": played.moves["return"],
        "baselines": {name: each._asdict() for name, each in others.items()},
        "pools": [_as_json(pool) for pool in played.pools],
    }
    Screen(as_json).result(_view(market, nodes, played, [score, *others.values()]), document)
    return Exit.DONE


def _policy(heal: str | None, return_after: str | None, trial: str | None) -> KeepPolicy:
    policy = KeepPolicy()
    if heal is not None:
        policy.heal = None if heal.lower() == "false" else seconds_in("--heal", heal)
    if return_after is not None:
        policy.return_after = seconds_in("--return", return_after)
    if trial is not None:
        policy.trial = seconds_in("--trial", trial)
    return policy


def _market(path: Path, nodes: int, delay: float, spot_price: float) -> Market:
    try:
        trace = trace_file.read(path)
    except BadTrace as error:
        raise BadInput(str(error)) from None
    market = Market(trace.span, trace.stock(nodes), delay, spot_price)
    if market.seconds <= delay:
        problem = f"{path}: lasts {duration(market.seconds)}, so no pool would be ready"
        raise BadInput(problem, "give its times in seconds, or a shorter --delay")
    return market


def _as_json(pool: Pool) -> Json:
    return {
        "zone": pool.zone,
        "capacity": pool.capacity.value,
        "requested": pool.requested,
        "ready": pool.ready if pool.was_ready else None,
        "ended": pool.ended,
    }


def _view(market: Market, nodes: int, played: Replay, scores: list[Score]) -> RenderableType:
    opening = f"{count(nodes, 'node')} for {duration(market.seconds)} in {', '.join(market.stock)}"
    heals, returns = count(played.moves["heal"], "heal"), count(played.moves["return"], "return")
    notes = {
        "keep": f"{heals} and {returns}",
        "staying put": "one spot pool that waits, as the mean over the zones",
        "on-demand": "",
        "best in hindsight": "the cheapest pools that leave no gap",
    }
    rows = [
        [text(name, "bold"), text(f"{up:.2%}"), text(f"{cost:.2f}"), text(note, "dim")]
        for (name, note), (up, cost) in zip(notes.items(), scores, strict=True)
    ]
    lines: list[RenderableType] = [
        text(opening, "bold"),
        grid(rows, "policy", "available", "cost", ""),
    ]
    if not any(market.stock.values()):
        lines.append(text(f"No zone ever has {count(nodes, 'spot node')}.", "yellow"))
    return Group(*lines, text("Cost is a share of always on-demand.", "dim"))
