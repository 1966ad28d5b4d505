"""Differences that clusters and node groups share, and the calls that fix them."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from moorage.activities.providers.aws import tags
from moorage.activities.providers.aws.sagemaker.endpoint_changes import TAG_NOTE
from moorage.activities.providers.diff import (
    Dialect,
    Edit,
    as_far_as_asked,
    entry_changes,
    replacement,
)
from moorage.model.base import Json
from moorage.model.resource import Change


def replacing(name: str, before: Any, after: Any) -> Iterator[Edit]:
    return (Edit([change]) for change in replacement(name, before, after))


def noted(asked: tags.Tags, live: tags.Tags) -> tags.Tags:
    """The tags plus a record of their keys, which later tells them from other people's tags."""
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
        yield from replacing("role", live, asked)
