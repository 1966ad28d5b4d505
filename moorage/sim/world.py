"""The state that the clouds share, and the one lock around it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from moorage.sim.clock import Clock
from moorage.sim.faults import Faults
from moorage.sim.ledger import Records
from moorage.sim.market import Market
from moorage.sim.scenario import Scenario


class World:
    """The shared state that each simulated cloud is built from.

    Read `scenario` afresh each time, as tests change it. Put future changes on `clock`, get
    machines from `market`, enter resources in `records` and keep their fields current, and ask
    `faults.failure` whether accepted work is to fail.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.records = Records(lambda: self.clock.elapsed)
        self.clock: Clock = Clock(on_change=self.records.note_change)
        self.market = Market(scenario, self.clock)
        self.faults = Faults(scenario, self.clock)
        self._lock = threading.RLock()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Take the lock and run the events that are due. Use it to read or change any state."""
        with self._lock:
            self.clock.catch_up()
            yield
            self.records.note_change()
