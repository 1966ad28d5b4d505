"""SageMaker endpoint configs."""

from moorage.sim.aws import instances, sagemaker, tags
from moorage.sim.aws.errors import invalid
from moorage.sim.aws.fleet import offer, pools
from moorage.sim.aws.models import find_model
from moorage.sim.aws.region import Region
from moorage.sim.aws.shapes import violation
from moorage.sim.ledger import Resource
from moorage.sim.wire import Json

_HOSTING = ("InstanceType", "InstancePools", "ServerlessConfig")
_NOT_FOR_SERVERLESS = ("InitialInstanceCount", "VolumeSizeInGB", "DataCaptureConfig", "VpcConfig")


def find_config(region: Region, name: str) -> Resource:
    return sagemaker.find(region, "endpoint-config", region.configs, name)


def deployable_config(region: Region, name: str) -> Json:
    """A config as CreateEndpoint and UpdateEndpoint read it, which is eventually consistent."""
    config = find_config(region, name)
    if not region.is_visible(config):
        raise sagemaker.not_found(region, "endpoint-config", name)
    for variant in config.body["ProductionVariants"]:
        for model in model_names(variant):
            find_model(region, model)
    return config.body


def model_names(variant: Json) -> list[str]:
    names = [variant.get("ModelName"), *(pool.get("ModelNameOverride") for pool in pools(variant))]
    return [name for name in names if name]


def create_endpoint_config(region: Region, params: Json) -> Json:
    name, variants = params["EndpointConfigName"], params["ProductionVariants"]
    sagemaker.check_unused(region, "endpoint-config", region.configs, name)
    if len({variant["VariantName"] for variant in variants}) < len(variants):
        raise invalid("Production variant names must be unique within an endpoint configuration.")
    for number, variant in enumerate(variants, 1):
        _check_variant(region, variant, params)
        _check_types(region, variant, f"productionVariants.{number}.member")
        variant.setdefault("InitialVariantWeight", 1.0)
    body = {
        "EnableNetworkIsolation": False,
        **params,
        "EndpointConfigArn": sagemaker.arn(region, "endpoint-config", name),
        "Tags": tags.initial(params),
    }
    region.configs[name] = region.record("sagemaker.endpoint_config", name, body)
    return body


def describe_endpoint_config(region: Region, params: Json) -> Json:
    return find_config(region, params["EndpointConfigName"]).body


def list_endpoint_configs(region: Region, params: Json) -> Json:
    configs = region.configs.values()
    return sagemaker.listing("EndpointConfigs", "EndpointConfigName", configs, params)


def delete_endpoint_config(region: Region, params: Json) -> None:
    """Accepted even while an endpoint serves the config, which then cannot be updated."""
    config = find_config(region, params["EndpointConfigName"])
    region.erase(region.configs.pop(config.name))


def _check_variant(region: Region, variant: Json, config: Json) -> None:
    name = variant["VariantName"]
    if sum(field in variant for field in _HOSTING) != 1:
        raise invalid(f"Variant {name} must specify exactly one of {', '.join(_HOSTING)}.")
    if "ServerlessConfig" in variant:
        _check_serverless(variant, config)
    elif "InitialInstanceCount" not in variant:
        raise invalid(f"Variant {name} must specify InitialInstanceCount.")
    if "ModelName" not in variant and "ExecutionRoleArn" not in config:
        raise invalid(f"ExecutionRoleArn is required, as variant {name} has no ModelName.")
    if "ModelName" in variant and "ManagedInstanceScaling" in variant:
        raise invalid("ManagedInstanceScaling is supported only with inference components.")
    for model in model_names(variant):
        find_model(region, model)


def _check_serverless(variant: Json, config: Json) -> None:
    if len(config["ProductionVariants"]) > 1:
        raise invalid("A serverless endpoint supports only one production variant.")
    if variant["ServerlessConfig"]["MemorySizeInMB"] % 1024:
        raise invalid("MemorySizeInMB must be a multiple of 1024.")
    for field in _NOT_FOR_SERVERLESS:
        if field in variant or field in config:
            raise invalid(f"{field} is not supported for serverless endpoints.")


def _check_types(region: Region, variant: Json, path: str) -> None:
    types = [pool["InstanceType"] for pool in pools(variant)]
    if len(set(types)) < len(types):
        raise invalid("An instance type can appear only once in InstancePools.")
    sells = region.world.market.sells
    for name in types:
        if not sells(offer(region, name)):
            sold = (each for each in instances.instance_types() if sells(offer(region, each)))
            rule = f"satisfy enum value set: [{', '.join(sold)}]"
            problem = violation(name, f"{path}.instanceType", rule)
            raise invalid(f"1 validation error detected: {problem}")
        if "VolumeSizeInGB" in variant and instances.has_local_disks(name):
            raise invalid(
                f"VolumeSize parameter is not allowed for the selected Instance type {name}."
            )


OPERATIONS = (
    create_endpoint_config,
    describe_endpoint_config,
    list_endpoint_configs,
    delete_endpoint_config,
)
