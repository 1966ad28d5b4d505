"""Google service accounts and addresses, and the rules that all Google kinds share."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator

from moorage.model.references import REFERENCE, references
from moorage.model.resource import LABEL_PREFIX
from moorage.stackfile.fields import Many, Text
from moorage.stackfile.problems import Problem
from moorage.stackfile.resource import Resource

MAX_GRANTS = 24
"""The most grants that fit in an account's 256-byte description, beside its ownership."""

_REGION = r"[a-z]+(-[a-z]+)+\d+"


def region_of(location: str) -> str:
    return re.sub(r"(?<=\d)-[a-z][a-z0-9]*$", "", location)


def shaped(pattern: str, expected: str) -> AfterValidator:
    """Checks text against a pattern, once no reference is left in it."""

    def check(text: str) -> str:
        if REFERENCE.search(text) or re.fullmatch(pattern, text):
            return text
        raise ValueError(f"{text!r} is not {expected}")

    return AfterValidator(check)


Region = Annotated[str, shaped(_REGION, "a region, such as us-central1")]
Zone = Annotated[str, shaped(rf"{_REGION}-[a-z][a-z0-9]*", "a zone, such as us-central1-a")]
ZoneOrRegion = Annotated[
    str, shaped(rf"{_REGION}(-[a-z][a-z0-9]*)?", "a zone or a region, such as us-central1-a")
]
Project = Annotated[str, shaped(r"[a-z0-9][a-z0-9.:-]*", "a project id, such as demo-project")]
Role = Annotated[
    str,
    shaped(r"((projects|organizations)/[^/\s]+/)?roles/[\w.-]+", "a role, such as roles/viewer"),
]
KubernetesAccount = Annotated[
    str, shaped(r"[a-z0-9-]+/[a-z0-9.-]+", "a Kubernetes service account, as namespace/name")
]


def name_problems(name: str | None, shortest: int, longest: int) -> Iterator[Problem]:
    if name is None or REFERENCE.search(name):
        return
    if not (re.fullmatch(r"[a-z]([a-z0-9-]*[a-z0-9])?", name) and shortest <= len(name) <= longest):
        yield Problem(
            ("name",),
            f"Google does not accept the name {name!r}",
            f"use {shortest} to {longest} lower-case letters, digits and hyphens, "
            "with a letter first and no hyphen last",
        )


def label_problems(labels: Mapping[str, str], key: str, value: str, rule: str) -> Iterator[Problem]:
    """Checks labels against a key pattern and a value pattern, which `rule` puts in words."""
    for name, text in labels.items():
        if name.startswith(LABEL_PREFIX):
            yield Problem(
                ("labels", name), f"labels that start with {LABEL_PREFIX} record ownership"
            )
        elif not (re.fullmatch(key, name) and re.fullmatch(value, REFERENCE.sub("x", text))):
            yield Problem(("labels", name), f"{name}={text} is not a valid label", rule)


class GoogleResource(Resource):
    project: Project | None = None
    """Defaults to the stack's."""

    shortest_name: ClassVar[int] = 1
    longest_name: ClassVar[int] = 40

    def problems(self, resources: Mapping[str, Resource]) -> Iterator[Problem]:
        yield from name_problems(self.name, self.shortest_name, self.longest_name)


class ServiceAccount(GoogleResource):
    kind: Literal["gcp.service_account"]
    display_name: Text | None = None
    description: Text | None = None
    roles: Many[Role] = []
    """Roles to grant on the project."""
    workload_identity: Many[KubernetesAccount] = []
    """Kubernetes service accounts, as `namespace/name`, that may act as this account."""

    outputs = ("name", "email", "project")
    default_timeout = 2 * 3600  # Workload Identity bindings wait for the project's first cluster.
    shortest_name = 6
    longest_name = 30

    def problems(self, resources: Mapping[str, Resource]) -> Iterator[Problem]:
        yield from super().problems(resources)
        if len((self.display_name or "").encode()) > 100:
            yield Problem(("display_name",), "is longer than Google's limit of 100 bytes")
        if len({*self.roles, *self.workload_identity}) > MAX_GRANTS:
            yield Problem(
                ("roles",),
                f"an account can have {MAX_GRANTS} roles and Workload Identity bindings in all",
                "gather the permissions in a custom role",
            )
        if self.workload_identity:
            yield from self._deadlocks(resources)

    def _deadlocks(self, resources: Mapping[str, Resource]) -> Iterator[Problem]:
        for key, other in resources.items():
            needs = {*other.after, *(need for _, need, _ in references(other.model_dump()))}
            if other.kind == "gke.cluster" and any(resources.get(n) is self for n in needs):
                yield Problem(
                    ("workload_identity",),
                    f"this waits for the project's first cluster, and cluster {key} waits for "
                    "this account: in a project that has never had one, neither can finish",
                    "give the nodes and the workloads an account each",
                    "warning",
                )


class Address(GoogleResource):
    kind: Literal["gcp.address"]
    region: Region | None = None
    """Leave out for a global address."""
    description: Text | None = None

    outputs = ("name", "address", "project", "region")
    longest_name = 63
