"""Google's own GKE client and plain HTTP, aimed at a simulator whose clock the test moves."""

from contextlib import contextmanager

import requests
from google.cloud import container_v1
from google.oauth2.credentials import Credentials

from moorage.sim import Scenario, Simulator

ZONE = "us-central1-a"
LOCATION = f"projects/demo-project/locations/{ZONE}"
CLUSTER = f"{LOCATION}/clusters/main"
POOL = f"{CLUSTER}/nodePools/gpus"
COMPUTE = "/compute/v1/projects/demo-project"
ACCOUNTS = "/v1/projects/demo-project/serviceAccounts"

# So long that nothing ends unless a test skips to it.
STEP = 100
STOCKOUT = 1000
DURATIONS = dict.fromkeys(Scenario().durations.model_dump(), STEP) | {"stockout": STOCKOUT}


class Google:
    def __init__(self, sim):
        self.sim = sim
        self.ledger = sim.ledger
        self.gke = container_v1.ClusterManagerClient(
            transport="rest",
            credentials=Credentials("simulated"),
            client_options={"api_endpoint": sim.url},
        )

    def http(self, method, path, body=None, timeout=10, **query):
        headers = {"Authorization": "Bearer simulated"}
        url = self.sim.url + path
        return requests.request(
            method, url, json=body, params=query, headers=headers, timeout=timeout
        )

    def get(self, path, **query):
        return self.http("GET", path, **query).json()

    def create_account(self, name="gke-nodes"):
        return self.http("POST", ACCOUNTS, {"accountId": name})

    def create_cluster(self, **fields):
        cluster = {"name": "main", "initial_node_count": 1, **fields}
        return self.gke.create_cluster(parent=LOCATION, cluster=cluster)

    def idle_cluster(self, **fields):
        self.create_cluster(**fields)
        self.sim.skip(2 * STEP)

    def create_pool(self, name="gpus", nodes=2, zone=ZONE, **config):
        pool = {
            "name": name,
            "initial_node_count": nodes,
            "locations": [zone],
            "config": {"machine_type": "g2-standard-4", **config},
        }
        return self.gke.create_node_pool(parent=CLUSTER, node_pool=pool)

    def running_pool(self, **config):
        self.idle_cluster()
        self.create_pool(**config)
        self.sim.skip(STEP)

    def outcome(self, operation, after=STEP):
        self.sim.skip(after)
        return self.gke.get_operation(name=f"{LOCATION}/operations/{operation.name}")

    def pool(self):
        return self.gke.get_node_pool(name=POOL)

    def pool_record(self):
        return next(pool for pool in self.ledger.live("gke.node_pool") if pool.name == "gpus")

    def group_path(self):
        return self.pool().instance_group_urls[0].removeprefix("https://www.googleapis.com")


@contextmanager
def google_cloud(**scenario):
    with Simulator(Scenario(durations=DURATIONS, **scenario)) as sim:
        yield Google(sim)


def error_of(caught):
    return caught.value.response.json()["error"]
