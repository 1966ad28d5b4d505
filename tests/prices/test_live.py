"""The clouds' price APIs and their advice, through the real SDKs."""

import asyncio
import threading

import pytest

from moorage.activities.pricing import with_obtainability
from moorage.activities.providers.gcp.compute import skus
from moorage.activities.providers.prices import PriceList
from moorage.activities.providers.registry import Registry
from moorage.activities.support.cached_reads import CachedReads
from moorage.model.candidate import Candidate
from moorage.model.errors import CloudError
from moorage.model.offering import Offering
from moorage.model.resource import ResourceRef
from moorage.prices import table
from moorage.sim.rules import AdviceRule, PriceRule
from tests.support.stacks import cluster, endpoint, pool, scaling, stack

IOWA, OHIO, VIRGINIA = "us-central1", "us-east-2", "us-east-1"
L4 = Candidate(machine="g2-standard-4", gpu="nvidia-l4", count=1, capacity="on-demand")


def ec2(*types, capacity="on-demand", zones=()):
    return Candidate(instance_types=types, capacity=capacity, zones=zones)


def names(sim):
    return [call.name for call in sim.ledger.calls]


async def price(registry, cloud, region, candidate):
    found = await (await registry.prices(cloud)).machine(region, candidate, patient=True)
    return found and (found.per_hour, found.source)


async def test_googles_parts_add_up_to_every_machine_in_the_table_with_one_call(registry, sim):
    for item, (cost, _) in table.costs().items():
        if item.cloud == "gcp" and "-" in item.name and not item.name.startswith(("a2-m", "cont")):
            candidate = Candidate(machine=item.name, capacity=item.capacity)
            found = await price(registry, "gcp", item.region, candidate)
            assert found == (pytest.approx(cost, abs=2e-4), "cloud"), item
    assert names(sim) == ["skus.list"]


def test_a_machine_is_priced_from_its_own_skus_alone():
    def sku(description, nanos, usage="OnDemand", unit="h", units="0"):
        rates = [{"unitPrice": {}}, {"unitPrice": {"units": units, "nanos": nanos}}]
        return {
            "description": description,
            "category": {"usageType": usage},
            "serviceRegions": [IOWA],
            "pricingInfo": [{"pricingExpression": {"usageUnit": unit, "tieredRates": rates}}],
        }

    rates = skus.rates_of(
        [
            sku("A2 Instance Core running in Americas", 10**7),
            sku("A2 Instance Ram running in Americas", 10**6, unit="GiBy.h"),
            sku("Nvidia Tesla A100 80GB GPU running in Americas", 5 * 10**8, units="3"),
            sku("SSD backed Local Storage", 73 * 10**6, unit="GiBy.mo"),
            sku("Nvidia Tesla A100 GPU running in Americas", 0, units="99"),
            sku("Reserved A2 Core in Americas", 0, units="99"),
            sku("A2 Sole Tenancy Instance Core running in Americas", 0, units="99"),
            sku("Commitment v1: A2 Cpu in Americas for 1 Year", 0, "Commit1Yr", units="99"),
            sku("DWS Defined Duration A2 Core running in Americas", 0, units="99"),
            sku("Spot Preemptible A2 Instance Core running in Americas", 1, "Preemptible"),
        ]
    )

    def cost(capacity):
        return skus.machine_cost(
            rates, IOWA, Candidate(machine="a2-ultragpu-1g", capacity=capacity)
        )

    assert cost("on-demand") == pytest.approx(12 * 0.01 + 170 * 0.001 + 3.5 + 375 * 0.0001)
    assert cost("reservation") == cost("on-demand")
    assert cost("spot") is cost("flex-start") is None


async def test_a_scenario_sets_googles_prices(registry, sim):
    sim.scenario.prices = [
        PriceRule(type="a3-highgpu-8g", capacity="flex-start", price=33),
        PriceRule(type="nvidia-l4", place="us-east4", price=0.1),
        PriceRule(type="n1-standard-8", price=0.4),
        PriceRule(type="nvidia-tesla-t4", price=0.3),
    ]
    flex = Candidate(machine="a3-highgpu-8g", capacity="flex-start")
    t4 = Candidate(machine="n1-standard-8", gpu="nvidia-tesla-t4", count=2)

    assert await price(registry, "gcp", IOWA, flex) == (33, "cloud")
    assert await price(registry, "gcp", "us-east4", L4) == (0.1, "cloud")
    assert await price(registry, "gcp", IOWA, L4) == (0.7068, "cloud")
    assert await price(registry, "gcp", IOWA, t4) == (1, "cloud")
    assert await price(registry, "gcp", IOWA, Candidate(machine="z9-new-4")) is None


async def test_aws_prices_on_demand_spot_sagemaker_and_fees(registry, sim):
    sim.scenario.prices = [
        PriceRule(type="p5.*", place="us-east-2a", capacity="spot", price=11),
        PriceRule(type="p5.*", capacity="spot", price=20),
        PriceRule(type="ml.g5.xlarge", price=1.5),
        PriceRule(type="g6.xlarge", place=OHIO, price=0.7),
    ]
    for candidate, expected in [
        (ec2("g6.xlarge"), 0.7),
        (ec2("g6.xlarge", capacity="reservation:cr-1"), 0.7),
        (ec2("g6.xlarge", "g5.xlarge"), 1.006),
        (ec2("p5.48xlarge", capacity="spot", zones=["us-east-2a"]), 11),
        (ec2("p5.48xlarge", capacity="spot"), 20),
        (ec2("ml.g5.xlarge", capacity=None), 1.5),
    ]:
        assert await price(registry, "aws", OHIO, candidate) == (expected, "cloud")
    block = ec2("p5.48xlarge", capacity="capacity-block:cr-1")
    assert await price(registry, "aws", VIRGINIA, block) is None
    assert await price(registry, "aws", "cn-north-1", ec2("g6.xlarge")) is None
    assert len(names(sim)) == 4

    prices = await registry.prices("aws")
    fees = [await prices.fixed(OHIO, fee, patient=True) for fee in ("control-plane", "nat")]
    assert [(fee.per_hour, fee.source) for fee in fees] == [(0.1, "cloud"), (0.045, "cloud")]


@pytest.mark.parametrize(("status", "calls"), [(403, 2), (503, 6)])
async def test_a_failing_api_gives_the_tables_price_and_is_left_alone(registry, sim, status, calls):
    code = "AccessDeniedException" if status == 403 else "ServiceUnavailable"
    sim.inject("skus.list", error={"status": status, "message": "no"}, times="always")
    sim.inject("pricing:*", error={"status": status, "code": code, "message": "no"}, times="always")

    for _ in range(2):
        assert await price(registry, "gcp", IOWA, L4) == (0.7068, "table")
        assert await price(registry, "gcp", "me-west1", L4) is None
        assert await price(registry, "aws", VIRGINIA, ec2("g6.xlarge")) == (0.8048, "table")
    assert len(names(sim)) == calls


async def test_a_slow_api_is_not_waited_for_and_its_answer_is_used_later(registry, sim):
    answer = threading.Event()
    sim.before("skus.list", lambda _: answer.wait())
    prices = PriceList("gcp", (await registry.prices("gcp")).source, wait=0)
    try:
        early = await asyncio.gather(*(prices.machine(IOWA, L4) for _ in range(50)))
    finally:
        answer.set()

    assert {each.source for each in early} == {"table"}
    assert (await prices.machine(IOWA, L4, patient=True)).source == "cloud"
    assert names(sim) == ["skus.list"]


async def test_an_answer_expires_and_outlives_a_failed_refresh():
    now, answers = 0, [1, CloudError("denied", "no"), KeyError("terms"), 2]
    reads = CachedReads(lambda: now)

    async def read():
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    seen = []
    for now in (0, 999, 1000, 1001, 1300, 1600):  # noqa: B007  The clock reads it.
        seen.append(await reads.get("key", read, lasts=1000, wait=200))
    assert seen == [1, 1, 1, 1, 1, 2]


@pytest.mark.parametrize(
    "variable", ["AWS_ENDPOINT_URL_EKS", "CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER"]
)
async def test_with_any_endpoint_on_this_machine_there_is_no_real_price_api(sim, variable):
    registry = Registry({variable: sim.url})

    assert [(await registry.prices(cloud)).source for cloud in ("gcp", "aws")] == [None, None]


async def test_advice_is_read_for_spot_where_a_cloud_can_give_it(registry, sim):
    def offering(kind, region, candidate):
        location = {"project": "demo-project", "region": region}
        ref = ResourceRef(kind=kind, name="x", location=location, candidate=candidate)
        return Offering(ref=ref, region=region, machines=2)

    def on_gke(zone, capacity="spot"):
        candidate = Candidate(machine=L4.machine, gpu=L4.gpu, zones=[zone], capacity=capacity)
        return offering("gke.node_pool", IOWA, candidate)

    def on_eks(zone, *types):
        return offering("eks.node_group", VIRGINIA, ec2(*types, capacity="spot", zones=[zone]))

    pooled = ("g6.xlarge", "g5.xlarge", "g4dn.xlarge")
    sim.scenario.obtainability = [AdviceRule(place="us-*1-a", score=0.2)]
    sim.scenario.obtainability += [AdviceRule(place="us-east-1e", score=0.3)]
    sim.inject("advice.capacity", error={"status": 403, "message": "no"})
    assert (await with_obtainability(registry, [on_gke("us-central1-f")]))[0].obtainability is None

    offerings = [
        *(on_gke("us-central1-a"), on_gke("us-central1-b"), on_gke("us-central1-a", "on-demand")),
        *(on_eks("us-east-1e", *pooled), on_eks("us-east-1a", *pooled)),
        on_eks("us-east-1a", "g6.xlarge"),
    ]
    advised = await with_obtainability(registry, offerings)

    assert [each.obtainability for each in advised] == [0.2, 0.9, None, 0.3, 0.9, None]
    assert names(sim).count("ec2:GetSpotPlacementScores") == 1
    assert sim.ledger.writes() == []


@pytest.mark.slow
async def test_outputs_have_the_price_and_a_new_price_changes_nothing(world):
    def document(**own):
        gpus = pool(candidates={"machine": "g2-standard-4", "zones": "us-central1-a", **own})
        return stack(main=cluster(), gpus=gpus, chat=endpoint(), load=scaling())

    def prices(report):
        return {key: row.outputs.get("price") for key, row in report.resources.items()}

    world.set(prices=[{"type": "ml.*", "price": 2}])
    expected = {"main": None, "gpus": 0.7068, "chat": 2, "load": None}
    assert prices(await world.ready(document())) == expected

    writes, calls = len(world.ledger.writes()), len(world.ledger.calls)
    assert prices(await world.ready(document(price=0.5))) == expected | {"gpus": 0.5}
    assert not {"skus.list", "pricing:GetProducts"} & {c.name for c in world.ledger.calls[calls:]}
    assert len(world.ledger.writes()) == writes
