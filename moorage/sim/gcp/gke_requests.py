"""Lookups and checks that GKE's cluster and node pool handlers share."""

from moorage.sim.gcp.catalog import REGIONS, ZONES
from moorage.sim.gcp.cluster import Cluster
from moorage.sim.gcp.errors import invalid, not_found
from moorage.sim.gcp.project import Project
from moorage.sim.gcp.routing import ApiCall
from moorage.sim.wire import Refusal


def location_of(call: ApiCall, wildcard: bool = False) -> str:
    location = call.path["place"]
    if location in ZONES or location in REGIONS or (wildcard and location == "-"):
        return location
    raise invalid(f'Location "{location}" does not exist.')


def find_cluster(project: Project, call: ApiCall) -> Cluster:
    location, name = location_of(call), call.path["cluster"]
    if (location, name) not in project.clusters:
        raise not_found(f"Not found: projects/{project.id}/zones/{location}/clusters/{name}.")
    return project.clusters[location, name]


def check_etag(given: str | None, current: str) -> None:
    if given and given != current:
        raise Refusal(409, "ABORTED", f'The etag "{given}" does not match the current one.')
