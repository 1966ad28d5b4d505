"""A SageMaker model, and how one is laid over another."""

from moorage.model.base import Json
from moorage.stackfile.fields import Api, Spec, Text
from moorage.stackfile.merging import merged


class Container(Spec):
    image: str | None = None
    data: str | None = None
    """An S3 archive, or a prefix that ends in `/` for uncompressed weights."""
    environment: dict[str, Text] = {}
    hostname: str | None = None
    api: Api = {}
    """Further fields of SageMaker's ContainerDefinition."""

    def overlaid(self, other: "Container") -> "Container":
        return Container(**merged(self.model_dump(), other.model_dump()))


class Model(Spec):
    """One container given in place, or several under `containers`."""

    role: str | None = None
    """By default, one that may read only the endpoint's data and images."""
    image: str | None = None
    data: str | None = None
    environment: dict[str, Text] = {}
    containers: list[Container] = []
    api: Api = {}
    """Further fields of CreateModel."""

    def overlaid(self, *others: "Model | None") -> "Model":
        """This model with `others` laid over it, and everything moved under `containers`."""
        role, containers, api = self.role, [Container()], Json()
        for layer in filter(None, [self, *others]):
            role, containers = layer.role or role, layer._applied_to(containers)
            api = merged(api, layer.api)
        return Model(role=role, containers=containers, api=api)

    def _applied_to(self, base: list[Container]) -> list[Container]:
        shared = [each.overlaid(Container(environment=self.environment)) for each in base]
        if not self.containers:
            return [shared[0].overlaid(Container(image=self.image, data=self.data)), *shared[1:]]
        if len(base) != len(self.containers):
            shared = [Container(environment=self.environment)] * len(self.containers)
        return [under.overlaid(over) for under, over in zip(shared, self.containers, strict=True)]
