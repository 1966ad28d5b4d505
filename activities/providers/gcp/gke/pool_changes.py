"""How a live pool differs from the desired one, and the call that fixes each difference."""

from collections.abc import Iterator
from dataclasses import dataclass

from moorage.activities.providers.diff import Edit, Effect
from moorage.activities.providers.gcp.dialects import (
    POOL,
    POOL_CREATE_OPTIONS,
    POOL_OUTPUTS,
    same_text,
)
from moorage.activities.providers.gcp.documents import (
    dig,
    is_managed,
    label_changes,
    relabelled,
    without,
)
from moorage.activities.providers.gcp.edits import api_edit
from moorage.activities.providers.gcp.gke.pool_requests import per_zone
from moorage.activities.providers.gcp.schema import fields_of, overlaid
from moorage.activities.providers.node_pools import spell_taints
from moorage.model.base import Json
from moorage.model.resource import Change

_ACCELERATOR_TAINTS = ("nvidia.com/gpu", "google.com/tpu")
_MODELLED = {
    "machineType": "machine",
    "diskSizeGb": "disk.size_gb",
    "diskType": "disk.type",
    "serviceAccount": "service_account",
}
_COMPARED_ELSEWHERE = ["initialNodeCount", "locations", "version", "autoscaling"]
_COMPARED_ELSEWHERE += [f"config.{name}" for name in (*_MODELLED, "labels", "taints")]
_BOUNDS = ("minNodeCount", "maxNodeCount", "totalMinNodeCount", "totalMaxNodeCount")
_KEEPS_NODES = ["management", "upgradeSettings", "maintenancePolicy", "nodeDrainConfig"]
_KEEPS_NODES += ["config.tags"]
_NETWORK_UPDATES = ("networkConfig.enablePrivateNodes", "networkConfig.networkPerformanceConfig")


@dataclass(frozen=True)
class PoolDiff:
    live: Json
    asked: Json
    api: Json
    size: int
    target: int
    """The nodes that its instance groups aim for."""
    replaceable: bool
    """Prefer a new pool to recreating this one's machines, which could hit a stockout."""

    def edits(self) -> Iterator[Edit]:
        every = (self._autoscaling(), self._labels(), self._taints(), *self._machines())
        for edit in (*every, *self._api(), self._size()):
            if edit.changes or edit.unverified:
                yield edit

    def _autoscaling(self) -> Edit:
        asked, zones = self.asked.get("autoscaling", {}), len(self.live.get("locations", []))
        before, after = _bounds(self.live.get("autoscaling", {}), zones), _bounds(asked, zones)
        if before == after:
            # The other settings mean nothing to an autoscaler that is off.
            extras = without(self.api.get("autoscaling", {}), _BOUNDS) if after else {}
            live = self.live.get("autoscaling")
            edit = api_edit(POOL, "autoscaling", live, extras, "harmless", destroys=False)
            return edit.by("set_node_pool_autoscaling", {"autoscaling": asked})
        shrinks = after is not None and after["max"] < (before["max"] if before else self.target)
        change = Change(field="autoscaling", before=before, after=after, effect=_effect(shrinks))
        changes = [change]
        if after and after["max"] < self.target:  # GKE's autoscaler removes the rest.
            changes.append(
                Change(
                    field="autoscaling.nodes",
                    before=self.target,
                    after=after["max"],
                    effect="disruptive",
                )
            )
        return Edit(changes, "set_node_pool_autoscaling", {"autoscaling": asked})

    def _size(self) -> Edit:
        zones = len(self.live.get("locations", [])) or 1
        bounds = _bounds(self.asked.get("autoscaling", {}), zones)
        # The autoscaler owns the count, but never raises a pool to its minimum by itself.
        size = max(self.target, -(-bounds["min"] // zones) * zones) if bounds else self.size
        if size == self.target:
            return Edit([])
        change = Change(field="nodes", before=self.target, after=size)
        change.effect = _effect(size < self.target)
        return Edit([change], "set_node_pool_size", {"nodeCount": per_zone(size, zones)})

    def _labels(self) -> Edit:
        live, asked = dig(self.live, "config.labels", {}), dig(self.asked, "config.labels", {})
        request = {"labels": {"labels": relabelled(live, asked)}}
        return Edit(label_changes("labels", live, asked), "update_node_pool", request)

    def _taints(self) -> Edit:
        asked = dig(self.asked, "config.taints", [])
        keys, after = {taint["key"] for taint in asked}, spell_taints(asked)
        live = dig(self.live, "config.taints", [])
        added_by_gke = [
            taint
            for taint in live
            if spell_taints([taint])[0] not in after and _is_added_by_gke(taint, keys)
        ]
        before = spell_taints([taint for taint in live if taint not in added_by_gke])
        if before == after:
            return Edit([])
        evicts = any(taint.endswith(":NoExecute") for taint in after if taint not in before)
        change = Change(field="taints", before=before, after=after or None, effect=_effect(evicts))
        taken = [(taint["key"], taint.get("effect")) for taint in asked]
        kept = [taint for taint in added_by_gke if (taint["key"], taint.get("effect")) not in taken]
        return Edit([change], "update_node_pool", {"taints": {"taints": [*asked, *kept]}})

    def _machines(self) -> Iterator[Edit]:
        for name, field in _MODELLED.items():
            before, after = self.live["config"].get(name), self.asked["config"].get(name)
            if after is not None and before is None:
                yield Edit([], unverified=[field])
            elif after is not None and not same_text(str(before), str(after)):
                in_place = name != "serviceAccount" and not self.replaceable
                effect: Effect = "disruptive" if in_place else "replace"
                change = Change(field=field, before=before, after=after, effect=effect)
                yield Edit([change], "update_node_pool", {name: after})

    def _api(self) -> Iterator[Edit]:
        api = without(self.api, [*_COMPARED_ELSEWHERE, *POOL_OUTPUTS, *POOL_CREATE_OPTIONS])
        whole = overlaid(without(self.live, POOL_OUTPUTS), api, "NodePool")
        sections = ("config", "networkConfig")
        paths = [name for name in api if name not in sections]
        for path in paths + [f"{each}.{name}" for each in sections for name in api.get(each, {})]:
            method, request = _call(path, dig(whole, path))
            effect: Effect = "disruptive" if method and not self.replaceable else "replace"
            effect = "harmless" if method and path in _KEEPS_NODES else effect
            live, asked = dig(self.live, path), dig(api, path)
            edit = api_edit(POOL, path, live, asked, effect, destroys=effect != "harmless")
            yield edit.by(method, request)


def _call(path: str, value: object) -> tuple[str, Json]:
    """The method and its request. There is no method for what only a create can set."""
    name = path.removeprefix("config.")
    if path in _NETWORK_UPDATES:
        return "update_node_pool", {"nodeNetworkConfig": {path.partition(".")[2]: value}}
    if name == "management":
        return "set_node_pool_management", {name: value}
    if name == "accelerators" or name not in fields_of("UpdateNodePoolRequest"):
        return "", {}
    wrapped = {"tags": {"tags": value}, "resourceLabels": {"labels": value}}
    return "update_node_pool", {name: wrapped.get(name, value)}


def _bounds(autoscaling: Json, zones: int) -> dict[str, int] | None:
    if not autoscaling.get("enabled"):
        return None
    return {
        bound.lower(): autoscaling.get(f"total{bound}NodeCount")
        or autoscaling.get(f"{bound.lower()}NodeCount", 0) * zones
        for bound in ("Min", "Max")
    }


def _is_added_by_gke(taint: Json, asked_keys: set[str]) -> bool:
    """GKE adds its own taint for accelerators even beside another of that key."""
    key = taint["key"]
    if key in _ACCELERATOR_TAINTS:
        return key not in asked_keys or spell_taints([taint]) == [f"{key}=present:NoSchedule"]
    return key not in asked_keys and is_managed(key)


def _effect(disrupts: bool) -> Effect:
    return "disruptive" if disrupts else "harmless"
