"""Where a resource is, and where to look for a stack's resources."""

from collections.abc import Iterable
from typing import Any, Self

from pydantic import ConfigDict, Field, model_serializer, model_validator

from moorage.model.base import Data, Json


class Location(Data):
    """Each provider fills in the fields that it uses. The rest stay empty, and out of the JSON."""

    model_config = ConfigDict(frozen=True)

    project: str = ""
    zone_or_region: str = Field(default="", alias="location")
    region: str = ""
    context: str = ""
    """A kubeconfig context."""
    cluster: str = ""
    namespace: str = ""
    endpoint: str = ""

    @model_serializer
    def as_json(self) -> dict[str, str]:
        fields = type(self).model_fields
        return {fields[name].alias or name: value for name, value in self if value}

    def replace(self, **fields: str) -> Self:
        return self.model_copy(update=fields)

    def contains(self, other: "Location") -> bool:
        """Whether `other` is this location, or a narrower one."""
        return all(getattr(other, name) == value for name, value in self if value)


class SearchScope(Data):
    """Every place in which a stack may have resources."""

    places: dict[str, list[str]] = {}
    """By the provider's word for them, such as `projects` or `regions`."""
    clusters: list[Location] = []
    """Kubernetes clusters that the stack uses and does not own."""

    @classmethod
    def of(cls, **places: Iterable[str]) -> Self:
        return cls.model_validate({word: list(names) for word, names in places.items()})

    @model_validator(mode="before")
    @classmethod
    def _from_json(cls, given: Any) -> Any:
        if not isinstance(given, dict) or "places" in given:
            return given
        places = {word: names for word, names in given.items() if word != "clusters" and names}
        return {"places": places, "clusters": given.get("clusters", [])}

    @model_serializer
    def as_json(self) -> Json:
        return {**self.places, "clusters": [cluster.as_json() for cluster in self.clusters]}

    def __getitem__(self, word: str) -> list[str]:
        return sorted(set(self.places.get(word, [])))

    def __bool__(self) -> bool:
        return bool(self.places or self.clusters)

    def __or__(self, other: "SearchScope") -> "SearchScope":
        words = self.places | other.places
        places = {word: sorted({*self[word], *other[word]}) for word in words}
        return SearchScope(places=places, clusters=[*dict.fromkeys(self.clusters + other.clusters)])

    def overlaps(self, other: "SearchScope") -> bool:
        return any(set(self[word]) & set(other[word]) for word in self.places)
