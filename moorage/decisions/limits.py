"""Counting a plan's GPUs and dollars, and holding it to the stack's `limits`."""

import math
from collections.abc import Mapping, Sequence

from moorage.decisions import budget
from moorage.decisions.budget import GIVE_A_PRICE, UNKNOWN, Demand, Measure, cost_key
from moorage.decisions.groups import Nodes, movable_groups
from moorage.decisions.key_prices import KeyPrices, hourly
from moorage.decisions.spend import spent_error
from moorage.model.cost import Budget, Costing, CostShare, PlanCost, Rate, Spend, dollars
from moorage.model.errors import ErrorInfo, error_info
from moorage.model.graph import Portable, StackGraph
from moorage.model.messages import CloudPlan, PlanResult
from moorage.model.resource import ResourceRef

_NO_LIMIT = 1e9
"""Dollars an hour. With only a budget, any price will do that is known."""


class Tally:
    """It fills in the plan's totals and each resource's share, and blocks what does not fit."""

    def __init__(
        self,
        planned: PlanResult,
        graph: StackGraph,
        nodes: Nodes,
        prices: Mapping[str, KeyPrices],
        leftovers: Sequence[ResourceRef],
    ) -> None:
        self._planned, self._plan, self._states = planned, planned.plan, planned.states
        self._graph, self._prices = graph, prices
        self._steps = {step.key: step for step in planned.plan.steps}
        self._nodes = {key: node for key, node in nodes.items() if not self._states[key].release}
        groups = movable_groups(nodes, self._steps, planned.states)
        self._raced = {k: min(g.policy.race, len(g.regions)) for g in groups for k in g.children}
        # Region failover deletes a region's cluster, network and CPU pools only once one has won.
        self._in_each_region = {k for g in groups for k in g.members if not any(nodes[k].gpus)}
        self._shown = list(self._nodes)
        for key, plans in planned.races.items():
            self._add_race(graph.portable[key], plans)
        self._lingering = [ref for ref in leftovers if ref.gpus and not self._is_counted(ref)]
        """They may yet fill, and no placement of their own key will wait for them."""
        self.exceeded = ""
        """The limit that has no room for the plan, if any."""

    def _add_race(self, portable: Portable, plans: Mapping[str, CloudPlan]) -> None:
        """The parts on the clouds that the plan does not show need their shares too."""
        race = self._nodes[portable.cluster].placement.race
        self._raced[portable.key] = min(race, len(portable.regions))
        self._in_each_region |= portable.keys - {portable.key}
        for cloud, plan in plans.items():
            self._nodes = portable.layouts[cloud] | self._nodes
            self._states, self._steps = plan.states | self._states, plan.steps | self._steps

    def _is_counted(self, leftover: ResourceRef) -> bool:
        if (existing := self._states.get(leftover.key)) is None:
            return False
        is_spared = any(ref.id == leftover.id for ref in existing.working)
        return bool(self._prices[leftover.key].choices) or is_spared

    def _without_lingering(
        self,
        limit: float,
        held: float,
        measures: Mapping[str, Measure],
        demands: Mapping[str, Demand],
    ) -> float:
        """The limit to share out. If the rest is too little, what asks for more waits instead."""
        if budget.share(limit - held, demands) is not None:
            return limit - held
        self._planned.lingering = self._lingering
        growing = [key for key in self._nodes if self._grows(key, measures[key], demands[key])]
        self._planned.growing = sorted({*self._planned.growing, *growing})
        return limit

    def _grows(self, key: str, measure: Measure, demand: Demand) -> bool:
        """Whether an update adds machines, if only for a redeployment's second fleet."""
        existing = self._states[key]
        if not (existing.current and existing.current.changes and existing.action.keeps_current):
            return False
        adds = self._adds(key) or self._nodes[key].redeploys
        return adds and demand.least > self._held(key, measure) + budget.ROUNDING

    def _held(self, key: str, measure: Measure) -> float:
        return sum(map(measure.of, self._states[key].working))

    def count(self, spend: Spend, stack_budget: Budget, now: float) -> None:
        self._count_gpus()
        self._count_dollars(stack_budget)
        assert self._plan.cost
        self._plan.cost.spent = round(spend.until(now), 2)
        if spend.exhausts(stack_budget, now):
            self._start_nothing(spent_error(spend.until(now), stack_budget))

    def _count_gpus(self) -> None:
        plan, limit = self._plan, self._graph.gpu_limit
        measures = {
            key: budget.in_gpus(self._nodes.get(key), existing, self._raced.get(key, 1))
            for key, existing in self._states.items()
        }
        demands = {key: self._demand(key, measure) for key, measure in measures.items()}
        ceiling = math.inf if limit is None else limit
        plan.gpus_wanted = int(sum(demand.desired for demand in demands.values()))
        plan.gpus_racing = int(min(sum(demand.racing for demand in demands.values()), ceiling))
        plan.gpus_peak = int(min(sum(demand.peak for demand in demands.values()), ceiling))
        if limit is None or not self._nodes:
            return
        lingering = sum(ref.gpus for ref in self._lingering)
        room = self._without_lingering(limit, lingering, measures, demands)
        if (shares := budget.share(room, demands)) is not None:
            self._planned.allowances = {key: int(each) for key, each in shares.items()}
            self._warn_of_slow_search("limits.gpus", measures, demands, shares)
            return
        least = int(sum(demand.least for demand in demands.values()))
        message = f"this needs {least} GPUs at once, old and new, but limits.gpus is {limit}"
        error = error_info("invalid", message, "Raise the limit for this run.")
        self._block("limits.gpus", measures, demands, error)

    def _count_dollars(self, stack_budget: Budget) -> None:
        limit = self._graph.cost_limit
        measures = {key: self._in_dollars(key) for key in self._states}
        demands = {key: self._dollar_demand(key, measure) for key, measure in measures.items()}
        cost = self._plan.cost = self._total(demands, limit)
        cost.budget = stack_budget.dollars
        cost.deletes = [key for key in self._shown if self._nodes[key].budget_term]
        for key, prices in self._prices.items():
            if prices.choices or prices.billed:
                rate = self._planned_rate(key) or Rate()
                self._planned.costings[key] = Costing(rate=rate, rates=prices.billed | prices.seen)
        if not self._nodes or (limit is None and stack_budget.dollars is None):
            return
        name = "limits.budget" if limit is None else "limits.cost_per_hour"
        lingering = sum(self._lingering_costs().values())
        room = self._without_lingering(limit, lingering, measures, demands) if limit else _NO_LIMIT
        if (shares := budget.share(room, demands)) is not None:
            self._hand_out(room, measures, shares)
            self._warn_of_slow_search(name, measures, demands, shares)
            return
        if unknown := [f"`{key}`" for key, demand in demands.items() if demand.least == UNKNOWN]:
            message = f"the price of {', '.join(unknown)} is unknown, so it cannot pass {name}"
            error = error_info("invalid", message, GIVE_A_PRICE)
        else:
            least = dollars(sum(demand.least for demand in demands.values()))
            message = (
                f"this needs {least} an hour at once, with old and new resources and autoscaling "
                f"at its maximum, but {name} is {dollars(limit or _NO_LIMIT)}"
            )
            error = error_info("invalid", message, "Raise the limit, or ask for less.")
        if not self._block(name, measures, demands, error):
            self._plan.warnings.append(message)

    def _lingering_costs(self) -> dict[str, float]:
        held = (each for prices in self._prices.values() for each in prices.held)
        known = {cost_key(ref): hourly(rate) for ref, rate in held}
        return {at: known.get(at, UNKNOWN) for at in map(cost_key, self._lingering)}

    def _demand(self, key: str, measure: Measure) -> Demand:
        node, existing = self._nodes.get(key), self._states[key]
        return budget.demand(node, existing, measure, self._raced.get(key, 1))

    def _in_dollars(self, key: str) -> Measure:
        """Candidates of unknown price are never tried under a limit, so they need no share."""
        prices = self._prices[key]
        every = [prices.ceiling(rate) for _, rate in prices.choices]
        # A pool that stays is held at its size, so that raising its maximum counts as growth.
        count = hourly if prices.updated else prices.ceiling
        held = {cost_key(ref): count(rate) for ref, rate in prices.held}
        return Measure(
            choices=[each for each in every if each != UNKNOWN] or every,
            of=lambda ref: held.get(cost_key(ref), 0),
            updated=prices.ceiling(prices.updated) if prices.updated else 0,
        )

    def _dollar_demand(self, key: str, measure: Measure) -> Demand:
        demand, prices = self._demand(key, measure), self._prices[key]
        if key not in self._in_each_region or demand.least == UNKNOWN or not prices.choices:
            return demand
        total = max(measure.choices) * prices.regions
        return Demand(demand.desired, *[max(total, demand.least)] * 4)

    def _planned_rate(self, key: str) -> Rate | None:
        """As it stands, or else on the first candidate that a limit does not rule out."""
        prices, node = self._prices[key], self._nodes.get(key)
        rates = [rate for _, rate in prices.choices]
        if node and node.placement.order == "cheapest":
            rates.sort(key=hourly)
        if node and node.has_cost_limit:
            rates.sort(
                key=lambda rate: prices.ceiling(rate) > (self._graph.cost_limit or _NO_LIMIT)
            )
        return prices.updated or next(iter(rates), None)

    def _total(self, demands: Mapping[str, Demand], limit: float | None) -> PlanCost:
        rates = {key: rate for key in self._shown if (rate := self._rate_afterwards(key))}
        unknown = [key for key, rate in rates.items() if rate.lacks_price]
        unknown += [f"the hourly fee of {key}" for key, rate in rates.items() if rate.fee is None]
        per_hour = round(sum(rate.per_hour for rate in rates.values()), 6)
        racing = sum(demand.racing for demand in demands.values() if demand.racing != UNKNOWN)
        before = (rate.per_hour for each in self._prices.values() for rate in each.billed.values())
        dates = [rate.price.date for rate in rates.values() if rate.price and rate.price.date]
        return PlanCost(
            per_hour=per_hour or (None if unknown else 0),
            unknown=unknown,
            price_date=min(dates, default=""),
            before=round(sum(before), 6),
            racing=round(max(min(racing, limit or math.inf), per_hour), 6),
            limit=limit,
        )

    def _rate_afterwards(self, key: str) -> Rate | None:
        """What is left alone keeps the size that it has, which autoscaling may have chosen."""
        current, billed = self._states[key].current, self._prices[key].billed
        if current and self._steps[key].action == "none":
            return billed.get(current.ref.address)
        return self._planned_rate(key)

    def _hand_out(
        self, limit: float, measures: Mapping[str, Measure], shares: Mapping[str, float]
    ) -> None:
        """What is spare goes to those being placed, as a price may rise before their turn."""
        placed = [key for key in self._nodes if self._prices[key].choices]
        spare = max(limit - sum(shares.values()), 0) / max(len(placed), 1)
        for key in placed:
            prices, measure = self._prices[key], measures[key]
            per_hour = shares[key] + spare - sum(map(measure.of, self._states[key].others))
            per_hour /= prices.regions if key in self._in_each_region else 1
            held = {cost_key(ref): prices.ceiling(rate) for ref, rate in prices.held}
            held |= self._lingering_costs()
            self._planned.costings[key].share = CostShare(
                per_hour=per_hour,
                largest=_largest(measure, per_hour),
                in_each_region=key in self._in_each_region,
                most_machines=prices.most_machines,
                fee=min(rate.fee or 0 for _, rate in prices.choices),
                held={at: each for at, each in held.items() if each != UNKNOWN},
            )

    def _block(
        self,
        name: str,
        measures: Mapping[str, Measure],
        demands: Mapping[str, Demand],
        error: ErrorInfo,
    ) -> bool:
        """Only steps that ask for more are blocked, so a stack over its limit can shrink."""
        self.exceeded, blocked = self.exceeded or name, False
        for key in self._states:
            held = self._held(key, measures[key])
            if demands[key].least > held + budget.ROUNDING or (held == UNKNOWN and self._adds(key)):
                self._steps[key].error, blocked = error, True
        return blocked

    def _start_nothing(self, error: ErrorInfo) -> None:
        self.exceeded = "limits.budget"
        for key, node in self._nodes.items():
            step = self._steps[key]
            if self._adds(key):
                step.error = step.error or error
            # Applying this file would have running GPUs deleted at once.
            step.needs_consent |= bool(node.budget_term and self._states[key].current)
        if not self._plan.errors:
            self._plan.warnings.append(error.message)

    def _adds(self, key: str) -> bool:
        """Whether its step starts something that is billed."""
        prices, current = self._prices[key], self._states[key].current
        if prices.updated and current:
            is_raised = any(
                change.field.startswith("autoscaling") and change.effect == "harmless"
                for change in current.changes
            )
            size = next(rate.machines for ref, rate in prices.held if ref == current.ref)
            grows = budget.growth(max(size, 1), current.changes, 1) > 0
            return grows or (is_raised and prices.most_machines > size)
        return bool(prices.choices)

    def _warn_of_slow_search(
        self,
        name: str,
        measures: Mapping[str, Measure],
        demands: Mapping[str, Demand],
        shares: Mapping[str, float],
    ) -> None:
        for key in self._shown:
            waits, measure, demand = self._prices[key].cancel_takes, measures[key], demands[key]
            room = shares[key] - (demand.least - min(measure.choices, default=0))
            if shares[key] >= demand.peak or not (largest := _largest(measure, room)):
                continue
            at_once = int(room / largest + budget.ROUNDING)
            if lost := sum(waits[:-at_once]) / at_once:
                self._plan.warnings.append(
                    f"{name} lets `{key}` try {at_once} of up to {len(waits)} offerings at a time. "
                    f"A sold-out attempt that cannot be cancelled may still fill, so it holds its "
                    f"place for about {_roughly(max(waits))}, and the search can take "
                    f"{_roughly(lost)} longer. A higher limit shortens it"
                )


def _roughly(seconds: float) -> str:
    return f"{seconds / 60:.0f} min" if seconds < 2 * 3600 else f"{seconds / 3600:.0f} h"


def _largest(measure: Measure, room: float) -> float:
    return max((each for each in measure.choices if each <= room + budget.ROUNDING), default=0)
