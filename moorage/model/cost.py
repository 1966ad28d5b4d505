"""What a stack costs, in US dollars. Every figure is an estimate from list prices."""

from typing import Self

from pydantic import Field

from moorage.model.base import Data
from moorage.model.candidate import CapacityType
from moorage.model.price import Price
from moorage.model.resource import Observation


class Rate(Data):
    """What one resource costs while it exists."""

    price: Price | None = None
    """For each machine. None if unknown."""
    machines: int = 0
    fee: float | None = 0
    """For a control plane or a NAT gateway. None if unknown."""
    is_pool: bool = False
    """Its observations count its machines."""
    varies: bool = False
    """Its machines can go and come back with no run."""
    by_variant: dict[str, int] = {}
    """`machines`, if they are an endpoint's and were counted."""
    counted_at: float | None = None
    """When `machines` were seen to run. None if they are only expected to."""

    @property
    def per_hour(self) -> float:
        """The part that is known."""
        if self.price and self.price.by_variant and self.by_variant:
            prices = dict(self.price.by_variant)
            return sum(prices.get(name, 0) * count for name, count in self.by_variant.items())
        return (self.price.times(self.machines) if self.price else 0) + (self.fee or 0)

    @property
    def lacks_price(self) -> bool:
        return self.price is None and self.machines > 0

    def sized(self, machines: int) -> Self:
        return self.model_copy(update={"machines": machines, "by_variant": {}, "counted_at": None})

    def as_observed(self, observed: Observation) -> Self:
        """For plans and limits. `machines` must be the stack file's."""
        scaled = observed.priced_size or round(self.machines * observed.scaled_by)
        return self.sized(observed.running if self.is_pool else scaled)

    def as_seen(self, observed: Observation, now: float) -> Self:
        """For the spend: with the machines that run, wherever they can be counted."""
        variants = observed.running_by_variant
        is_countable = self.is_pool or bool(variants)
        running = sum(variants.values()) if variants else observed.running
        seen = self.sized(running if is_countable else self.machines)
        is_spot = observed.ref.candidate.capacity == CapacityType.SPOT
        seen.varies |= is_spot or observed.priced_size > 0 or observed.scaled_by > 1
        if is_countable or (observed.in_use and not seen.varies):
            seen.by_variant, seen.counted_at = variants, now
        return seen


class CostShare(Data):
    """A resource's share of `limits.cost_per_hour`."""

    per_hour: float
    largest: float = 0
    """The dearest of its candidates that fit."""
    in_each_region: bool = False
    """Region failover leaves it standing in every region that it tries, so each has this share."""
    most_machines: int = 0
    """How far it may be autoscaled."""
    fee: float = 0
    held: dict[str, float] = {}
    """The most that each thing of its key can cost, by `budget.cost_key`."""


class Costing(Data):
    """What a run needs to know of one key's prices."""

    rate: Rate = Field(default_factory=Rate)
    """That of the resource as planned, at the stack file's size."""
    rates: dict[str, Rate] = {}
    """Of all that exists, by address."""
    share: CostShare | None = None


class Budget(Data):
    dollars: float | None = None
    deletes: bool = False

    @property
    def term(self) -> str:
        """In a resource's `keep` label: it is deleted once this budget is spent."""
        return f"budget-{self.dollars:.0f}" if self.deletes else ""


class Spend(Data):
    """A stack's spend. It grows at a steady rate between changes, so it needs no clock."""

    dollars: float = 0
    confirmed: float = 0
    """The part that counts of the machines bear out. Only this can have anything deleted."""
    at: float = 0
    per_hour: float = 0
    rates: dict[str, Rate] = {}
    """By address."""
    budget: Budget = Field(default_factory=Budget)
    told: float = 0
    """The largest share of the budget that the webhook has been told of."""

    def until(self, now: float) -> float:
        return self.dollars + self.per_hour * max(now - self.at, 0) / 3600

    def exhausts(self, budget: Budget, now: float) -> bool:
        return budget.dollars is not None and self.until(now) >= budget.dollars


class Cost(Data):
    per_hour: float | None = None
    """Without what `unknown` lists. None if no price is known."""
    unknown: list[str] = []
    price_date: str = ""
    """That of the oldest price."""
    spent: float = 0
    budget: float | None = None


class PlanCost(Cost):
    """Once the plan is applied, with each new resource on its first candidate."""

    before: float = 0
    racing: float = 0
    """The most while the run lasts, with the dearest attempts that can start at once."""
    limit: float | None = None
    deletes: list[str] = []
    """The keys that are deleted once the budget is spent."""


class RunningCost(Cost):
    """`per_hour` is for what stands."""

    leftovers_per_hour: float = 0
    """The most for what is still being deleted."""
    as_of: float = 0
    """When `spent` had been spent."""

    def at(self, now: float) -> Self:
        per_hour = (self.per_hour or 0) + self.leftovers_per_hour
        spent = self.spent + per_hour * max(now - self.as_of, 0) / 3600
        return self.model_copy(update={"spent": round(spent, 6), "as_of": now})


def dollars(amount: float) -> str:
    return f"${amount:,.2f}"
