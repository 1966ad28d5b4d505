"""Differences that clusters and node groups have in common, and the calls that mend them."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from moorage.activities.providers.aws import tags
from moorage.activities.providers.aws.sagemaker.endpoint_changes import TAG_NOTE
from moorage.activities.providers.diff import Dialect, as_far_as_asked
from moorage.model.base import Json
from moorage.model.resource import Change


@dataclass(frozen=True)
class Edit:
    """Changes, and what makes them. Nothing can make those whose effect is `replace`."""

    changes: list[Change]
    operation: str = ""
    request: Json = field(default_factory=dict)
    unverified: list[str] = field(default_factory=list)
    """Fields of the file that EKS's answer neither confirms nor contradicts."""


def replacement(name: str, before: Any, after: Any) -> Iterator[Edit]:
    if after is not None and before != after:
        yield Edit([Change(field=name, before=before, after=after, effect="replace")])


def entry_changes(name: str, live: Mapping[str, str], asked: Mapping[str, str]) -> list[Change]:
    return [
        Change(field=f"{name}.{key}", before=live.get(key), after=asked.get(key))
        for key in sorted({*live, *asked})
        if live.get(key) != asked.get(key)
    ]


def noted(asked: tags.Tags, live: tags.Tags) -> tags.Tags:
    """With a note of their keys, by which they are later told from other people's tags."""
    return asked | TAG_NOTE.of(asked, live)


def tag_edit(arn: str, live: tags.Tags, asked: tags.Tags) -> Edit:
    ours = {key: value for key, value in live.items() if key in asked or TAG_NOTE.holds(live, key)}
    request = {
        "arn": arn,
        "add": tags.differing(noted(asked, live), live),
        "remove": [key for key in ours if key not in asked],
    }
    return Edit(entry_changes("tags", ours, asked), "TagResource", request)


def api_edits(
    dialect: Dialect, live: Json, api: Json, operation: str, updatable: Collection[str]
) -> Iterator[Edit]:
    for name, asked in api.items():
        found = dialect.compare(name, live.get(name), asked, destroys=name not in updatable)
        before = as_far_as_asked(live.get(name), asked)
        change = Change(field=f"api.{name}", before=before, after=asked)
        change.effect = "harmless" if name in updatable else "replace"
        unverified = [f"api.{path}" for path in found.unverified]
        yield Edit([change] if found.differs else [], operation, {name: asked}, unverified)


def role_replacement(live: str, asked: str) -> Iterator[Edit]:
    """IAM knows a role by its account and name, in any letter case and whatever its path."""
    before, after = (re.sub(r":role/.*/", ":role/", arn).lower() for arn in (live, asked))
    if before != after:
        yield from replacement("role", live, asked)
