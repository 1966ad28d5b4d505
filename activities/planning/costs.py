"""The prices that a plan needs. Nothing here raises, or needs a cluster to exist."""

import asyncio
import time
from collections.abc import Awaitable, Collection, Mapping
from dataclasses import dataclass

from moorage.activities.pricing import shows_price
from moorage.activities.providers.registry import Registry, provider_of
from moorage.decisions.groups import Nodes
from moorage.decisions.key_prices import KeyPrices
from moorage.model.cost import Rate
from moorage.model.graph import StackGraph
from moorage.model.messages import ObservedState, PlanResult
from moorage.model.price import price_outputs
from moorage.model.references import REFERENCE
from moorage.model.resource import Observation, ResourceRef
from moorage.model.state import Record
from moorage.prices.quotes import Machines
from moorage.stackfile.kinds import MODELS
from moorage.stackfile.kinds.gcp.base import region_of
from moorage.stackfile.kinds.nodes import NodePoolSpec
from moorage.stackfile.resource import Resource


async def price_plan(
    registry: Registry, record: Record, graph: StackGraph, nodes: Nodes, planned: PlanResult
) -> dict[str, KeyPrices]:
    """By key. A portable resource that is still to be placed is priced on each of its clouds.

    What runs gets its price among its outputs here, so that they agree with the cost.
    """
    patient = any(node.has_cost_limit for node in nodes.values())
    racing = {part for key in planned.races for part in graph.portable[key].keys}

    def price(nodes: Nodes, states: Mapping[str, ObservedState]) -> Awaitable[dict[str, KeyPrices]]:
        specs = {key: MODELS[node.kind].model_validate(node.spec) for key, node in nodes.items()}
        # What an earlier race left does not keep this one out of any region.
        known = {
            key: each.model_copy(update={"movable": True}) if key in racing else each
            for key, each in (planned.states | dict(states)).items()
        }
        return _Pricer(registry, record, nodes, specs, known, patient).run(states)

    elsewhere = [
        price(graph.on(key, cloud).nodes, plan.states)
        for key, plans in planned.races.items()
        for cloud, plan in plans.items()
        if cloud != planned.clouds[key]
    ]
    prices: dict[str, KeyPrices] = {}
    for layout in await asyncio.gather(price(nodes, planned.states), *elsewhere):
        prices |= {
            key: prices[key] | each if key in prices else each for key, each in layout.items()
        }
    return prices


@dataclass(frozen=True)
class _Pricer:
    registry: Registry
    record: Record
    nodes: Nodes
    specs: Mapping[str, Resource]
    states: Mapping[str, ObservedState]
    patient: bool
    """A limit depends on the prices."""

    async def run(self, keys: Collection[str]) -> dict[str, KeyPrices]:
        return dict(zip(keys, await asyncio.gather(*map(self._key, keys)), strict=True))

    async def _key(self, key: str) -> KeyPrices:
        existing, recorded = self.states[key], self.record.spend.rates
        spec = None if existing.release else self.specs.get(key)
        current = existing.current
        stays = current is not None and existing.action.keeps_current
        is_to_be_placed = not existing.error and (existing.movable or not stays)
        refs = [*existing.others, *existing.resumable, *existing.leftovers]
        refs += self.record.refs("pending_deletion", key=key) if self.patient else []
        choices, rates = await asyncio.gather(
            self._choices(key, spec if is_to_be_placed else None),
            asyncio.gather(*map(self._rate_of, [*refs, *([current.ref] if current else [])])),
        )
        held = [(ref, _full(ref, rate)) for ref, rate in zip(refs, rates, strict=False) if rate]
        billed = {ref.address: recorded.get(ref.address, rate) for ref, rate in held}
        most, updated, seen = self._most_machines(key), None, {}
        for each in filter(None, [*rates, *(rate for _, rate in choices)]):
            each.varies = most > 0
        if current and spec and shows_price(spec, current):
            current.outputs |= price_outputs(rates[-1].price if rates[-1] else None)
        if current and (rate := rates[-1]):
            now = _before_changes(current, rate)
            held.append((current.ref, now.sized(current.size) if rate.is_pool else now))
            billed[current.ref.address], updated = now, rate if stays and spec else None
            seen[current.ref.address] = now.as_seen(current, time.time())
            most = max(most, now.machines if current.scaled_by > 1 else 0)
        takes = [spec.cancel_takes] * len(choices) if spec else []
        return KeyPrices(choices, updated, held, billed, most, takes, seen)

    async def _choices(self, key: str, spec: Resource | None) -> list[tuple[str, Rate]]:
        wanted = [
            (each, region, candidate)
            for each in (spec.with_alternatives() if spec else [])
            for region in self._regions(key, each)
            for candidate in each.offered_in(region)
        ]
        rates = await asyncio.gather(
            *(self._rate(each.kind, region, each.machines(c)) for each, region, c in wanted)
        )
        return [(region, rate) for (_, region, _), rate in zip(wanted, rates, strict=True) if rate]

    def _regions(self, key: str, spec: Resource) -> list[str]:
        """Where it could be placed: a pool is wherever its cluster is."""
        own, parent = spec.regions(), self.nodes[key].parent
        if parent is None:
            outside = getattr(getattr(spec, "cluster", None), "location", None)
            return [region_of(outside)] if outside else own or [""]
        cluster = self.states[parent]
        if cluster.current and cluster.action.keeps_current and not cluster.movable:
            return [_region(cluster.current.ref)]
        around = self.nodes[parent].regions or [""]
        return [each for each in around if own is None or each in own] or own or around

    async def _rate_of(self, ref: ResourceRef) -> Rate | None:
        """At the stack file's size. With no limit, an unchanged resource keeps a live price."""
        known = self.record.spend.rates.get(ref.address)
        if not self.nodes:  # No price is worth delaying a `down` for.
            return known
        specs = self.specs[ref.key].with_alternatives() if ref.key in self.specs else []
        if (spec := next((each for each in specs if each.kind == ref.kind), None)) is None:
            machines = [Machines(ref.candidate, _nodes(ref))] if _nodes(ref) else []
            return known or await self._rate(ref.kind, _region(ref), machines)
        machines = spec.machines(ref.candidate)
        is_settled = known and (known.price.source != "table" if known.price else not machines)
        if known and is_settled and not self.patient and self._is_unchanged(ref):
            return known.sized(sum(each.count for each in machines))
        rate = await self._rate(ref.kind, _region(ref), machines)
        if rate and known:
            rate.price = rate.price or known.price
        return rate

    def _is_unchanged(self, ref: ResourceRef) -> bool:
        """An endpoint keeps its address when it moves to another candidate."""
        entry, tracked = self.record.entries.get(ref.key), self.record.resources.get(ref.address)
        is_as_placed = tracked is not None and tracked.ref.candidate == ref.candidate
        return is_as_placed and entry is not None and entry.digest == self.nodes[ref.key].digest

    async def _rate(self, kind: str, region: str, machines: list[Machines]) -> Rate | None:
        """None for what is not billed by the hour."""
        model = MODELS[kind]
        if not (machines or model.fee):
            return None
        rate = Rate(is_pool=issubclass(model, NodePoolSpec), fee=None if model.fee else 0)
        rate.machines = sum(each.count for each in machines)
        region = "" if REFERENCE.search(region) else region
        prices = await self.registry.prices(provider_of(kind).name)
        rate.price = (await prices.quote(region, machines, patient=self.patient)).price
        if model.fee and (fee := await prices.fixed(region, model.fee, patient=self.patient)):
            rate.fee = fee.per_hour
        return rate

    def _most_machines(self, key: str) -> int:
        if key not in self.specs:
            return 0
        attached = [self.specs[other] for other, node in self.nodes.items() if node.parent == key]
        own = max(each.most_machines() for each in self.specs[key].with_alternatives())
        return max(own, sum(each.scales_parent_to() for each in attached))


def _region(ref: ResourceRef) -> str:
    return ref.location.region or region_of(ref.location.zone_or_region)


def _nodes(ref: ResourceRef) -> int:
    return ref.gpus // ref.candidate.count if ref.candidate.count else 0


def _full(ref: ResourceRef, rate: Rate) -> Rate:
    return rate.sized(_nodes(ref) or rate.machines)


def _before_changes(current: Observation, rate: Rate) -> Rate:
    """Only a pool's observation counts its machines. For the others, the changes tell."""
    resized = [c for c in current.changes if c.field.rpartition(".")[2] in ("nodes", "instances")]
    added = sum((change.after or 0) - (change.before or 0) for change in resized)
    return rate.sized(max(rate.machines - added, 0)).as_observed(current)
