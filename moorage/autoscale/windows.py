"""Recent readings of the total load, and their averages."""

from dataclasses import dataclass, field

from moorage.autoscale.settings import Settings


@dataclass
class Windows:
    readings: list[tuple[float, float | None]] = field(default_factory=list)
    """(time, load), oldest first. None is a reading that failed."""

    def add(self, settings: Settings, now: float, load: float | None) -> None:
        self.readings.append((now, load))
        while now - self.readings[0][0] >= max(settings.stable_window, settings.panic_window):
            del self.readings[0]

    def mean(self, now: float, span: float) -> float | None:
        """Failures are left out. Unknown if the last reading failed, or most of them did."""
        loads = [load for at, load in self.readings if now - at < span]
        known = [load for load in loads if load is not None]
        if not loads or loads[-1] is None or 2 * len(known) < len(loads):
            return None
        return sum(known) / len(known)
