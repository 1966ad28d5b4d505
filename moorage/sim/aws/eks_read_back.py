"""How EKS returns what it was given: it omits some fields and normalises others."""

from moorage.sim.aws_scenario import AwsScenario
from moorage.sim.wire import Json
from moorage.sim.withholding import withheld

_CLUSTER_INPUTS = (
    "bootstrapSelfManagedAddons",
    "accessConfig.bootstrapClusterCreatorAdminPermissions",
)
_LOG_TYPES = ("api", "audit", "authenticator", "controllerManager", "scheduler")


def cluster_fields(settings: AwsScenario, asked: Json, live: Json) -> Json:
    """Some or all of a cluster's fields, as they will read back once laid over `live`."""
    fields = withheld(asked, [*_CLUSTER_INPUTS, *settings.unreturned])
    if "logging" in fields:
        fields["logging"] = _logging(live.get("logging", {}), fields["logging"])
    return fields


def group_fields(settings: AwsScenario, asked: Json) -> Json:
    """Some or all of a node group's fields, as they will read back."""
    fields = withheld(asked, settings.unreturned)
    if template := fields.get("launchTemplate"):
        template.setdefault("id", "lt-0123456789abcdef0")
        template.setdefault("name", "template")
        if not template.get("version", "").isdigit():
            template["version"] = "1"
        if template["name"] in settings.custom_image_templates:
            fields |= {"amiType": "CUSTOM", "releaseVersion": "ami-0123456789abcdef0"}
    return fields


def _logging(*layers: Json) -> Json:
    """EKS lists every type, in one entry for those that are on and one for the rest."""
    enabled = dict.fromkeys(_LOG_TYPES, False)
    for layer in layers:
        for entry in layer.get("clusterLogging", []):
            enabled |= dict.fromkeys(entry.get("types", []), entry.get("enabled", False))
    entries = [
        {"types": types, "enabled": state}
        for state in (True, False)
        if (types := [name for name in enabled if enabled[name] == state])
    ]
    return {"clusterLogging": entries}
