"""A cluster: its pools, and the rule about which operations may overlap."""

import itertools

from moorage.sim.gcp.context import ProjectContext
from moorage.sim.gcp.errors import not_found
from moorage.sim.gcp.operation import Operation
from moorage.sim.gcp.pool import Pool
from moorage.sim.gcp.pool_spec import PoolSpec
from moorage.sim.ledger import Resource
from moorage.sim.rules import Failure
from moorage.sim.wire import Json


class Cluster:
    def __init__(self, project: ProjectContext, body: Json) -> None:
        self.name: str = body["name"]
        self.location: str = body["location"]
        self.path = f"projects/{project.id}/locations/{self.location}/clusters/{self.name}"
        self.body = body
        self.pools: dict[str, Pool] = {}
        self.resource = Resource("gke.cluster", self.name, self.location, "", body)
        self._project = project
        self._operations: list[Operation] = []
        self._wordings = itertools.cycle(("busy", "incompatible", "wait"))
        project.world.records.add(self.resource)

    def check_free(self, pool: str | None = None) -> None:
        """Refuse work on a pool, or on the whole cluster, while an operation is in the way."""
        self._operations = [operation for operation in self._operations if not operation.done]
        for operation in self._operations:
            if pool is None or operation.pool in (None, pool) or self._blocks_all(operation):
                wording = self._project.settings.conflict_wording
                raise operation.conflict(next(self._wordings) if wording == "rotate" else wording)

    def _blocks_all(self, operation: Operation) -> bool:
        stuck = operation.kind == "CREATE_NODE_POOL" and self.pools[operation.pool or ""].short
        return stuck and self._project.settings.stuck_create_blocks_cluster

    def begin(self, kind: str, pool: str | None = None) -> Operation:
        operation = Operation(self._project, kind, self.location, self.name, pool)
        self._operations.append(operation)
        return operation

    def pool(self, name: str) -> Pool:
        if name not in self.pools:
            raise not_found(f"Not found: {self.path}/nodePools/{name}.")
        return self.pools[name]

    def add_pool(self, spec: PoolSpec, failure: Failure | None) -> Pool:
        pool = self.pools[spec.body["name"]] = Pool(self._project, self.resource, spec)
        pool.resize(spec.nodes, failure)
        self.body["nodePools"] = [each.body for each in self.pools.values()]
        return pool

    def remove_pool(self, pool: Pool) -> None:
        self.pools.pop(pool.name).delete()
        self.body["nodePools"] = [each.body for each in self.pools.values()]

    def delete(self) -> None:
        for pool in list(self.pools.values()):
            self.remove_pool(pool)
        self._project.world.records.remove(self.resource)
