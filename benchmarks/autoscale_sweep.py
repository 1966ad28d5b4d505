"""The tables of docs/autoscaler-results.md: `python benchmarks/autoscale_sweep.py [TRACE.csv]`."""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from moorage.autoscale import Settings, traces
from moorage.autoscale.replay import Score, Server, replay

RIVALS = ("knative", "hpa")
_SAME_COST = 1.02


@dataclass(frozen=True)
class Case:
    requests: list[traces.Request]
    server: Server = field(default_factory=Server)
    target: float = 11.2
    start: int | None = None

    def score(self, policy: str, **tuning: Any) -> Score:
        settings = Settings(**{"policy": policy, "target": self.target, "min_replicas": 1} | tuning)
        return replay(self.requests, self.server, settings, self.start).score(self.target)


def variations(base: Case) -> dict[str, Case]:
    def served(**fields: Any) -> Case:
        return replace(base, server=Server(**fields))

    return {
        **{f"start with {count}": replace(base, start=count) for count in (3, 5, 7, 8)},
        **{f"start-up {seconds} s": served(startup=seconds) for seconds in (10, 60, 600)},
        **{f"{ms} ms a token out": served(output_ms=ms) for ms in (20, 35, 75, 100)},
        **{f"target {target}": replace(base, target=target) for target in (8, 9.6, 12.8, 14.4)},
        **{
            f"{n} slots, target {n * 0.7:g}": replace(served(slots=n), target=n * 0.7)
            for n in (4, 64)
        },
    }


def at_defaults(cases: dict[str, Case]) -> None:
    _heading("Case", "default", *RIVALS, "Half the time", "Within 15% of the cost")
    for name, case in cases.items():
        ours, rivals = case.score("default"), [case.score(policy) for policy in RIVALS]
        halved = ours.under_provisioned <= min(each.under_provisioned for each in rivals) / 2
        cheap = ours.gpu_hours <= 1.15 * max(each.gpu_hours for each in rivals)
        _row(
            name, *map(_cell, [ours, *rivals]), *("yes" if met else "no" for met in (halved, cheap))
        )


def at_equal_cost(cases: dict[str, Case]) -> None:
    policies = (*RIVALS, "default")
    _heading("Case", "default", *(f"{policy}, tuned" for policy in policies))
    for name, case in cases.items():
        ours = case.score("default")
        _row(name, _cell(ours), *(_best_within(ours, case, policy) for policy in policies))


def _best_within(ours: Score, case: Case, policy: str) -> str:
    """The policy's best setting, picked with hindsight, that costs what `ours` does or less."""
    start = replay(case.requests, case.server, Settings(target=case.target)).timeline[0].ready
    tried = {
        f"target {target:.1f}, delay {delay} s": replace(case, start=start).score(
            policy, target=target, scale_down_delay=delay
        )
        for target in (case.target * share for share in (1.1, 1, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6))
        for delay in (0, 120, 300, 600)
    }
    within = {how: s for how, s in tried.items() if s.gpu_hours <= ours.gpu_hours * _SAME_COST}
    if not within:
        return "always dearer"
    best = min(within, key=lambda how: (within[how].under_provisioned, within[how].gpu_hours))
    return f"{_cell(within[best])} ({best})"


def our_own_settings(cases: dict[str, Case]) -> None:
    _heading("Delay", "Down rate", *cases)
    for delay, rate in [(60, 1.25), (180, 1.25), (300, 1.25), (600, 1.25), (180, 2), (300, 2)]:
        tuning = {"scale_down_delay": delay, "max_scale_down_rate": rate}
        _row(
            f"{delay} s", str(rate), *(_cell(c.score("default", **tuning)) for c in cases.values())
        )


def _cell(score: Score) -> str:
    return f"{score.under_provisioned} / {score.gpu_hours:.1f} / {score.delay_p99:.0f}"


def _heading(*names: str) -> None:
    print()
    _row(*names)
    print("|---" * len(names) + "|")


def _row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main(paths: list[str]) -> None:
    print("Each cell: seconds under-provisioned / GPU-hours / p99 wait in seconds.")
    recorded = {Path(path).stem: Case(traces.read(Path(path))) for path in paths}
    cases = recorded | {shape: Case(traces.draw(shape)) for shape in traces.SHAPES}
    at_defaults(cases)
    for case in recorded.values():
        at_defaults(variations(case))
    at_equal_cost(cases)
    our_own_settings(cases)


if __name__ == "__main__":
    main(sys.argv[1:])
