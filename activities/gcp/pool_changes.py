"""How a live pool differs from the one asked for, and the call that mends each difference."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from moorage.activities.gcp.documents import (
    dig,
    is_managed,
    label_changes,
    relabelled,
    satisfies,
    without,
)
from moorage.activities.gcp.pool_requests import EFFECTS, per_zone
from moorage.activities.gcp.schema import fields_of
from moorage.contracts.base import Json
from moorage.contracts.things import Change
from moorage.spec.merging import merged

Effect = Literal["harmless", "disruptive", "replace"]

_GPU_TAINT = "nvidia.com/gpu"
_MODELLED = {
    "machineType": "machine",
    "diskSizeGb": "disk.size_gb",
    "diskType": "disk.type",
    "serviceAccount": "service_account",
}
_COMPARED_ELSEWHERE = ["initialNodeCount", "locations", "version", "autoscaling"]
_COMPARED_ELSEWHERE += [f"config.{name}" for name in (*_MODELLED, "labels", "taints")]
_WRITE_ONLY = ["etag", "bestEffortProvisioning", "networkConfig.createPodRange"]
_LEAVES_NODES_BE = ("management", "upgradeSettings", "config.tags")
_EFFECT_NAMES = {google: kubernetes for kubernetes, google in EFFECTS.items()}


@dataclass(frozen=True)
class Edit:
    """One call, and the changes that it makes. No call can make those whose effect is `replace`."""

    changes: list[Change]
    method: str = ""
    request: Json | None = None


@dataclass(frozen=True)
class PoolDiff:
    live: Json
    asked: Json
    api: Json
    size: int
    target: int
    """The nodes that its instance groups aim for."""
    replaceable: bool
    """A new pool beside the old is safer than new machines in it, which may not be there."""

    def edits(self) -> Iterator[Edit]:
        every = (self._autoscaling(), self._labels(), self._taints(), *self._machines())
        yield from (edit for edit in (*every, *self._api(), self._size()) if edit.changes)

    def _autoscaling(self) -> Edit:
        asked, zones = self.asked.get("autoscaling", {}), len(self.live.get("locations", []))
        before, after = _bounds(self.live.get("autoscaling", {}), zones), _bounds(asked, zones)
        extras = self.api.get("autoscaling", {})
        if before == after and satisfies(self.live.get("autoscaling"), extras):
            return Edit([])
        shrinks = after is not None and after["max"] < (before["max"] if before else self.target)
        change = Change(field="autoscaling", before=before, after=after, effect=_effect(shrinks))
        return Edit([change], "set_node_pool_autoscaling", {"autoscaling": asked})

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
        keys = {taint["key"] for taint in asked}
        live = dig(self.live, "config.taints", [])
        gkes = [
            taint
            for taint in live
            if taint["key"] not in keys and (taint["key"] == _GPU_TAINT or is_managed(taint["key"]))
        ]
        before, after = _spelled([taint for taint in live if taint not in gkes]), _spelled(asked)
        if before == after:
            return Edit([])
        evicts = any(taint.endswith(":NoExecute") for taint in after if taint not in before)
        change = Change(field="taints", before=before, after=after or None, effect=_effect(evicts))
        return Edit([change], "update_node_pool", {"taints": {"taints": [*asked, *gkes]}})

    def _machines(self) -> Iterator[Edit]:
        for name, field in _MODELLED.items():
            before, after = self.live["config"].get(name), self.asked["config"].get(name)
            if after is not None and before != after:
                in_place = name != "serviceAccount" and not self.replaceable
                effect: Effect = "disruptive" if in_place else "replace"
                change = Change(field=field, before=before, after=after, effect=effect)
                yield Edit([change], "update_node_pool", {name: after})

    def _api(self) -> Iterator[Edit]:
        fields = without(self.api, _COMPARED_ELSEWHERE + _WRITE_ONLY)
        config = {f"config.{name}": value for name, value in fields.pop("config", {}).items()}
        for path, after in (fields | config).items():
            before = dig(self.live, path)
            gke_added_scopes = path == "config.oauthScopes" and set(after) <= set(before or [])
            if gke_added_scopes or satisfies(before, after):
                continue
            name = path.removeprefix("config.")
            whole = merged(before or {}, after) if isinstance(after, dict) else after
            wrapped = {"tags": {"tags": whole}, "resourceLabels": {"labels": whole}}.get(
                name, whole
            )
            updatable = name in fields_of("UpdateNodePoolRequest") and name != "accelerators"
            effect: Effect = "disruptive" if updatable and not self.replaceable else "replace"
            change = Change(field=f"api.{path}", before=before, after=after)
            change.effect = "harmless" if path in _LEAVES_NODES_BE else effect
            method = "set_node_pool_management" if name == "management" else "update_node_pool"
            yield Edit([change], method, {name: wrapped})


def _bounds(autoscaling: Json, zones: int) -> dict[str, int] | None:
    if not autoscaling.get("enabled"):
        return None
    return {
        bound.lower(): autoscaling.get(f"total{bound}NodeCount")
        or autoscaling.get(f"{bound.lower()}NodeCount", 0) * zones
        for bound in ("Min", "Max")
    }


def _spelled(taints: list[Json]) -> list[str]:
    return sorted(
        f"{taint['key']}={taint.get('value', '')}:{_EFFECT_NAMES.get(taint.get('effect', ''))}"
        for taint in taints
    )


def _effect(disrupts: bool) -> Effect:
    return "disruptive" if disrupts else "harmless"
