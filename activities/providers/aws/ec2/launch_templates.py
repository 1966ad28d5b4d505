"""What a launch template decides, and a node group's request must therefore leave out."""

from collections.abc import Sequence
from dataclasses import dataclass

from moorage.activities.providers.aws.client import Aws
from moorage.activities.providers.aws.errors import accepting
from moorage.model.base import Json
from moorage.model.errors import CloudError


@dataclass(frozen=True)
class Template:
    has_image: bool = False
    instance_type: str | None = None

    def require_types(self, types: Sequence[str]) -> None:
        if self.instance_type and list(types) != [self.instance_type]:
            raise CloudError(
                "invalid",
                f"the launch template launches {self.instance_type}, not {', '.join(types)}",
                "list only that type, or take the type out of the template",
            )


class LaunchTemplates:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws
        self._numbered: dict[tuple[str, ...], Template] = {}
        """A numbered version never changes, so it is asked for once."""

    async def read(self, region: str, named: Json | None) -> Template:
        """`named` is EKS's `launchTemplate`. One that cannot be read is taken to decide nothing."""
        if not named:
            return Template()
        name, id_, version = named.get("name", ""), named.get("id", ""), named.get("version", "")
        key = (region, name, id_, version)
        if key in self._numbered:
            return self._numbered[key]
        which = {"LaunchTemplateName": name} if name else {"LaunchTemplateId": id_}
        with accepting("denied", "invalid", "not_found"):
            reply = await self._aws.call(
                *("ec2", region, "DescribeLaunchTemplateVersions"),
                Versions=[version or "$Default"],
                **which,
            )
            for each in reply.get("LaunchTemplateVersions", []):
                data = each.get("LaunchTemplateData", {})
                template = Template("ImageId" in data, data.get("InstanceType"))
                if version.isdigit():
                    self._numbered[key] = template
                return template
        return Template()
