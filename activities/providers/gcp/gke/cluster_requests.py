"""From a stack's cluster to GKE's, and how a live one differs."""

from collections.abc import Iterator

from moorage.activities.providers.diff import Edit, Effect, replacement
from moorage.activities.providers.gcp.documents import dig, label_changes, relabelled, tail, without
from moorage.activities.providers.gcp.gke.cluster_updates import api_edits
from moorage.activities.providers.gcp.schema import canonical
from moorage.model.base import Json
from moorage.model.resource import Change
from moorage.stackfile.kinds.gcp.gke_cluster import Cluster, ClusterLocation, version_numbers
from moorage.stackfile.merging import merged

_PRIVATE_NODES = "privateClusterConfig.enablePrivateNodes"
_PRIVATE_BY_DEFAULT = "networkConfig.defaultEnablePrivateNodes"
_COMPARED_ELSEWHERE = ["initialClusterVersion", "resourceLabels", "network", "subnetwork"]
_COMPARED_ELSEWHERE += [_PRIVATE_NODES, "autoscaling.enableNodeAutoprovisioning"]


def cluster_api(spec: Cluster, place: ClusterLocation) -> Json:
    return merged(canonical(spec.api, "Cluster"), canonical(place.api, "Cluster"))


def cluster_request(spec: Cluster, place: ClusterLocation, project: str) -> Json:
    private = {
        "privateClusterConfig": {"enablePrivateNodes": True},
        "ipAllocationPolicy": {"useIpAliases": True},
    }
    identity = {"workloadPool": f"{project}.svc.id.goog"}
    modelled = {
        "initialClusterVersion": spec.version,
        "releaseChannel": spec.channel and {"channel": spec.channel.upper()},
        "network": place.network or spec.network,
        "subnetwork": place.subnet or spec.subnet,
        "workloadIdentityConfig": identity if spec.workload_identity else None,
        "resourceLabels": spec.labels,
        "autoscaling": _autoprovisioning(spec),
    }
    return merged(modelled, private if spec.private_nodes else {}, cluster_api(spec, place))


def cluster_edits(
    live: Json, spec: Cluster, place: ClusterLocation, project: str, *, adopted: bool
) -> Iterator[Edit]:
    """The edits that a live cluster needs. If it was adopted, unset fields are left alone."""
    asked, api = cluster_request(spec, place, project), cluster_api(spec, place)
    said = spec.model_fields_set if adopted else Cluster.model_fields.keys()

    labels, wanted_labels = live.get("resourceLabels", {}), asked["resourceLabels"]
    if changes := label_changes("labels", labels, wanted_labels):
        yield Edit(changes, "set_labels", labels_request(live, relabelled(labels, wanted_labels)))
    # The default for later pools can be changed in place, and `api` is the way to ask for that.
    privacy = "private_nodes" in said or dig(api, _PRIVATE_NODES) is not None
    privacy = privacy and dig(api, _PRIVATE_BY_DEFAULT) is None
    yield from (Edit([change]) for change in _needs_a_new_cluster(live, asked, privacy))

    channel = dig(live, "releaseChannel.channel", "").lower() or None
    if spec.channel and spec.channel != channel and not api.get("releaseChannel"):
        yield _update("channel", channel, spec.channel, "ReleaseChannel", asked["releaseChannel"])
    version = live.get("currentMasterVersion", "")
    if version_numbers(spec.version or "") > version_numbers(version):
        yield _update("version", version, spec.version, "MasterVersion", spec.version, "disruptive")
    has, wants = (bool(dig(each, "workloadIdentityConfig.workloadPool")) for each in (live, asked))
    if "workload_identity" in said and has != wants:
        config = asked.get("workloadIdentityConfig", {})
        effect: Effect = "harmless" if wants else "disruptive"
        yield _update("workload_identity", has, wants, "WorkloadIdentityConfig", config, effect)
    rest = without(api, _COMPARED_ELSEWHERE)
    if "autoprovisioning" in said or "autoscaling" in api:
        for edit in _autoprovisioning_edits(live.get("autoscaling", {}), asked):
            rest.pop("autoscaling", None)  # The edit carries all of it.
            yield edit
    yield from api_edits(live, rest)


def labels_request(live: Json, labels: dict[str, str]) -> Json:
    return {"resourceLabels": labels, "labelFingerprint": live.get("labelFingerprint", "")}


def _needs_a_new_cluster(live: Json, asked: Json, privacy_is_said: bool) -> Iterator[Change]:
    for field, name in (("network", "network"), ("subnet", "subnetwork")):
        if name in asked and live.get(name):
            yield from replacement(field, tail(live[name]), tail(asked[name]))
    if privacy_is_said:
        yield from replacement("private_nodes", _is_private(live), _is_private(asked))


def _is_private(cluster: Json) -> bool:
    return any(dig(cluster, path) for path in (_PRIVATE_NODES, _PRIVATE_BY_DEFAULT))


def _autoprovisioning(spec: Cluster) -> Json | None:
    if (limits := spec.autoprovisioning) is None:
        return None
    most = {"cpu": limits.cpu, "memory": limits.memory_gb, **limits.gpus}
    return {
        "enableNodeAutoprovisioning": True,
        "resourceLimits": [{"resourceType": name, "maximum": str(n)} for name, n in most.items()],
        "autoprovisioningNodePoolDefaults": spec.service_account
        and {"serviceAccount": spec.service_account},
    }


def _autoprovisioning_edits(live: Json, asked: Json) -> Iterator[Edit]:
    desired = asked.get("autoscaling", {})
    before, after = _limits(live), _limits(desired)
    if before != after:
        lowers = any((after or {}).get(name, 0) < most for name, most in (before or {}).items())
        effect: Effect = "disruptive" if lowers else "harmless"
        # The update replaces the whole section, which also holds the autoscaler's profile.
        whole = merged(without(live, ["enableNodeAutoprovisioning", "resourceLimits"]), desired)
        yield _update("autoprovisioning", before, after, "ClusterAutoscaling", whole, effect)


def _limits(autoscaling: Json) -> dict[str, int] | None:
    if not autoscaling.get("enableNodeAutoprovisioning"):
        return None
    limits = autoscaling.get("resourceLimits", [])
    return {limit["resourceType"]: int(limit.get("maximum", 0)) for limit in limits}


def _update(
    field: str,
    before: object,
    after: object,
    desired: str,
    value: object,
    effect: Effect = "harmless",
) -> Edit:
    change = Change(field=field, before=before, after=after, effect=effect)
    return Edit([change], "update_cluster", {"update": {f"desired{desired}": value}})
