"""How an update rolls out: its DeploymentConfig and the fleets that it brings up."""

import math

from moorage.sim.aws.endpoint import Endpoint
from moorage.sim.aws.errors import invalid
from moorage.sim.aws.fleet import Fleet
from moorage.sim.aws.region import Region
from moorage.sim.wire import Json

_STEPS = {"CANARY": ("CanarySize", 1), "LINEAR": ("LinearStepSize", 10)}
"""For each way of shifting traffic: the field that sizes a step, and its least percentage."""


def alarm_names(deployment: Json) -> list[str]:
    alarms = deployment.get("AutoRollbackConfiguration", {}).get("Alarms", [])
    return [alarm.get("AlarmName", "") for alarm in alarms]


def check_deployment(region: Region, deployment: Json) -> None:
    blue_green = deployment.get("BlueGreenUpdatePolicy")
    rolling = deployment.get("RollingUpdatePolicy")
    if deployment and bool(blue_green) == bool(rolling):
        raise invalid("Specify exactly one of BlueGreenUpdatePolicy and RollingUpdatePolicy.")
    if rolling:
        _check_step(rolling, "MaximumBatchSize", 5)
    if blue_green and (routing := blue_green["TrafficRoutingConfiguration"])["Type"] in _STEPS:
        _check_step(routing, *_STEPS[routing["Type"]])
    for name in alarm_names(deployment):
        if name not in region.alarms:
            raise invalid(f'The alarm "{name}" in AutoRollbackConfiguration does not exist.')


def _check_step(policy: Json, field: str, least: int) -> None:
    if field not in policy:
        raise invalid(f"{field} is required for this type of traffic routing.")
    if policy[field]["Type"] == "CAPACITY_PERCENT" and not least <= policy[field]["Value"] <= 50:
        raise invalid(f"{field} must be between {least}% and 50% of the endpoint's capacity.")


def new_fleets(region: Region, config: Json) -> list[Fleet]:
    return [Fleet(region, variant) for variant in config["ProductionVariants"]]


def carry_over(endpoint: Endpoint, fleets: list[Fleet], params: Json, deployment: Json) -> None:
    """Give each new fleet what it keeps from the old one of the same name."""
    for fleet in fleets:
        if old := endpoint.fleets.get(fleet.name):
            if params.get("RetainAllVariantProperties") and bool(old.types) == bool(fleet.types):
                _retain(old, fleet, params.get("ExcludeRetainedVariantProperties", []))
            if "RollingUpdatePolicy" in deployment and old.types == fleet.types:
                _roll(old, fleet, deployment["RollingUpdatePolicy"]["MaximumBatchSize"])


def _retain(old: Fleet, new: Fleet, exclusions: list[Json]) -> None:
    excluded = {exclusion["VariantPropertyType"] for exclusion in exclusions}
    for name in ("InstanceCount", "Weight"):
        if f"Desired{name}" not in excluded:
            new.current[name] = new.desired[name] = old.desired[name]


def _roll(old: Fleet, new: Fleet, batch: Json) -> None:
    """A rolling update needs only one batch beyond the old fleet, not a whole second one."""
    in_percent = batch["Type"] == "CAPACITY_PERCENT"
    extra = math.ceil(new.size * batch["Value"] / 100) if in_percent else batch["Value"]
    new.inherited = max(0, min(old.size, new.size - extra))


def check_targets_allow(region: Region, endpoint: Endpoint, fleets: list[Fleet]) -> None:
    new = {fleet.name: fleet for fleet in fleets}
    scaled = {target.variant for target in region.targets.values() if target.scales(endpoint)}
    blocked = [
        name
        for name, old in endpoint.fleets.items()
        if name in scaled and (name not in new or _changes_type(region, old, new[name]))
    ]
    if blocked:
        raise invalid(
            f'The variant(s) "[{", ".join(blocked)}]" must be deregistered as scalable targets with'
            " Application Auto Scaling before they can be removed or have their instance type"
            " updated."
        )


def _changes_type(region: Region, old: Fleet, new: Fleet) -> bool:
    both_pooled = "InstancePools" in old.variant and "InstancePools" in new.variant
    return old.types != new.types and (region.settings.pool_edit_changes_type or not both_pooled)
