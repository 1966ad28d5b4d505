"""How many spot nodes each zone had, over time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Span(NamedTuple):
    start: float
    end: float


@dataclass(frozen=True)
class Trace:
    zones: Mapping[str, Mapping[float, int]]
    """In order of preference, each with its nodes from each time on. Before the first, none."""

    @property
    def span(self) -> Span:
        return Span(min(map(min, self.zones.values())), max(map(max, self.zones.values())))

    def stock(self, nodes: int) -> dict[str, list[Span]]:
        """When each zone had at least so many nodes."""
        end = self.span.end
        return {zone: _spans(counts, nodes, end) for zone, counts in self.zones.items()}


def _spans(counts: Mapping[float, int], nodes: int, end: float) -> list[Span]:
    spans, since = [], None
    for at, count in sorted({**counts, end: 0}.items()):
        if since is None and count >= nodes:
            since = at
        elif since is not None and count < nodes:
            spans.append(Span(since, at))
            since = None
    return spans
