"""Whether nodes in a subnet can reach their cluster."""

import contextlib
from collections.abc import Collection

from moorage.activities.providers.aws.client import Aws
from moorage.model.base import Json
from moorage.model.errors import CloudError, ErrorInfo, error_info


async def public_without_addresses(
    aws: Aws, region: str, subnets: Collection[str]
) -> dict[str, ErrorInfo]:
    """The public subnets that give their instances no public IP. Empty if EC2 will not say."""

    async def listed(items: str, name: str, values: Collection[str]) -> list[Json]:
        filters = [{"Name": name, "Values": list(values)}]
        return await aws.collect("ec2", region, f"Describe{items}", items, Filters=filters)

    found = {}
    with contextlib.suppress(CloudError):
        described = await listed("Subnets", "subnet-id", subnets)
        unmapped = [each for each in described if each.get("MapPublicIpOnLaunch") is False]
        for vpc in dict.fromkeys(each["VpcId"] for each in unmapped):
            tables = await listed("RouteTables", "vpc-id", [vpc])
            for subnet in (each["SubnetId"] for each in unmapped if each["VpcId"] == vpc):
                if _is_public(subnet, tables):
                    found[subnet] = error_info(
                        "invalid",
                        f"EKS refuses nodes in {subnet}, which is public but assigns no public IPs",
                        "turn on its MapPublicIpOnLaunch, or give the candidates other `subnets`",
                    )
    return found


def _is_public(subnet: str, tables: list[Json]) -> bool:
    """A subnet with no table of its own uses its VPC's main table."""
    associations = [(each, table) for table in tables for each in table.get("Associations", [])]
    own = [table for each, table in associations if each.get("SubnetId") == subnet]
    main = [table for each, table in associations if each.get("Main")]
    return any(
        route.get("DestinationCidrBlock") == "0.0.0.0/0"
        and route.get("GatewayId", "").startswith("igw-")
        for table in own or main
        for route in table.get("Routes", [])
    )
