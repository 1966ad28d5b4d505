"""A spot pool on either cloud, driven through its adapter."""

from moorage.activities.providers.base import DesiredResource
from moorage.activities.providers.registry import Registry
from moorage.model.graph import CloudIdentity
from moorage.model.resource import Ownership
from moorage.sim import StockRule
from moorage.stackfile.kinds import MODELS
from tests.support.eks import G6, ROLE, eks_cluster

BOOT, STOCKOUT = 1000, 5000


class Cloud:
    def __init__(self, sim):
        self.sim = sim
        self.registry = Registry(sim.environment())
        self.adapter = self.registry.adapter(self.pool["kind"])
        self.parent = None

    async def want(self, key="gpus", **fields):
        if self.parent is None:
            desired = self._desired("main", self.cluster)
            ref = await self._create(desired)
            self.parent = (await self.registry.adapter(ref.kind).observe(ref, desired)).outputs
        return self._desired(key, {"cluster": "main", "nodes": 2, **self.pool, **fields})

    async def up(self, key="gpus", **fields):
        self.desired = await self.want(key, **fields)
        self.ref = await self._create(self.desired)
        return self.ref

    async def observe(self):
        return await self.adapter.observe(self.ref, self.desired)

    def run_out(self):
        self.sim.scenario.stock.append(StockRule(capacity="spot"))

    def refill(self):
        self.sim.restock()
        self.sim.skip(BOOT)

    @property
    def history(self):
        [pool] = self.sim.ledger.created(self.ref.kind, named=self.ref.name)
        return [machines for _, machines in pool.history]

    def _desired(self, key, fields):
        spec = MODELS[fields["kind"]].model_validate(fields)
        return DesiredResource("demo", key, spec, self.identity, self.parent)

    async def _create(self, desired):
        adapter = self.registry.adapter(desired.spec.kind)
        self.offering, *_ = await adapter.offerings(desired, 1)
        ref = self.offering.ref.with_ownership(Ownership(stack="demo", key=desired.key))
        await adapter.create(desired, ref)
        self.sim.skip(BOOT + 1)
        return ref


class Gke(Cloud):
    listing = "instanceGroupManagers.aggregatedList"

    def __init__(self, sim):
        self.identity = CloudIdentity(project="demo-project")
        self.cluster = {"kind": "gke.cluster", "locations": "us-central1-a"}
        self.candidate = {"gpu": "l4", "capacity": "spot"}
        self.pool = {"kind": "gke.node_pool", "candidates": self.candidate}
        self.autoscale = sim.gcp.autoscale
        super().__init__(sim)


class Eks(Cloud):
    listing = "autoscaling:DescribeAutoScalingGroups"

    def __init__(self, sim):
        self.identity = CloudIdentity()
        self.cluster = eks_cluster()
        self.candidate = {"instance_types": [G6], "capacity": "spot"}
        self.pool = {"kind": "eks.node_group", "role": ROLE, "candidates": self.candidate}
        self.autoscale = sim.aws.autoscale
        super().__init__(sim)
