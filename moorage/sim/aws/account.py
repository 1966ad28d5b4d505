"""Who the caller is, and what the account may use."""

from zlib import crc32

from moorage.sim.aws.errors import refused
from moorage.sim.aws.instances import instance_types
from moorage.sim.aws.paging import page
from moorage.sim.aws.region import Region
from moorage.sim.wire import Json


def get_caller_identity(region: Region, params: Json) -> Json:
    account = region.settings.account
    arn = f"arn:aws:iam::{account}:user/simulated"
    if role := region.settings.caller_role:
        arn = f"arn:aws:sts::{account}:assumed-role/{role.rpartition('/')[2]}/simulated"
    return {"Account": account, "UserId": "SIMULATED", "Arn": arn}


def list_service_quotas(region: Region, params: Json) -> Json:
    """Lists the instance types that the scenario limits."""
    if params["ServiceCode"] != "sagemaker":
        raise refused("NoSuchResourceException", f"No quotas for {params['ServiceCode']}.")
    quotas = [
        _quota(region, name, limit)
        for name in instance_types()
        if (limit := region.world.market.quota(name, region.name)) is not None
    ]
    found = [each for each in quotas if params.get("QuotaCode") in (None, each["QuotaCode"])]
    return page("Quotas", found, params, params.get("MaxResults", 10))


def _quota(region: Region, instance_type: str, limit: int) -> Json:
    code = f"L-{crc32(instance_type.encode()):08X}"
    return {
        "ServiceCode": "sagemaker",
        "ServiceName": "Amazon SageMaker",
        "QuotaCode": code,
        "QuotaArn": region.arn("servicequotas", f"sagemaker/{code}"),
        "QuotaName": f"{instance_type} for endpoint usage",
        "Value": limit,
        "Unit": "None",
        "Adjustable": True,
        "GlobalQuota": False,
    }
