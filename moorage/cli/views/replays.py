"""A replay as a picture: one panel for each policy, on the same scales."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from moorage.autoscale.replay import Replay


def figure_of(replays: dict[str, Replay], target: float, title: str) -> Figure:
    figure = Figure(figsize=(10, 1 + 2.2 * len(replays)), layout="constrained")
    panels = figure.subplots(len(replays), sharex=True, sharey=True, squeeze=False)[:, 0]
    for panel, (policy, replay) in zip(panels, replays.items(), strict=True):
        _draw(panel, policy, replay, target)
    panels[-1].set_xlabel("minutes")
    panels[-1].set_ylim(bottom=0)
    figure.suptitle(title, parse_math=False)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    return figure


def _draw(panel: Axes, policy: str, replay: Replay, target: float) -> None:
    minutes = [second / 60 for second in range(len(replay.timeline))]
    needed = [second.offered / target for second in replay.timeline]
    ready = [second.ready for second in replay.timeline]
    wanted = [second.wanted for second in replay.timeline]
    covered = [min(pair) for pair in zip(needed, ready, strict=True)]
    panel.fill_between(minutes, covered, color="#d9d9d9", lw=0, label="offered load / target")
    panel.fill_between(minutes, covered, needed, color="#d55e00", lw=0, label="under-provisioned")
    panel.plot(minutes, wanted, color="#56b4e9", lw=0.9, label="wanted")
    panel.plot(minutes, ready, color="#003f6b", lw=1.5, label="ready")
    score = replay.score(target)
    short = f"{score.under_provisioned / len(minutes):.1%} of the time under-provisioned"
    panel.set_title(f"{policy}: {short}, {score.gpu_hours:.1f} GPU-hours", loc="left", size=10)
    panel.set_ylabel("replicas")
    panel.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    panel.margins(x=0)
    panel.spines[["top", "right"]].set_visible(False)
