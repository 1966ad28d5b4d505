"""Differences that clusters and node groups have in common, and the calls that mend them."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from moorage.activities.aws import tags
from moorage.activities.aws.endpoint_changes import TAG_NOTE
from moorage.contracts.base import Json
from moorage.contracts.things import Change


@dataclass(frozen=True)
class Edit:
    """Changes, and what makes them. Nothing can make those whose effect is `replace`."""

    changes: list[Change]
    operation: str = ""
    request: Json = field(default_factory=dict)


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


def api_edits(live: Json, api: Json, operation: str, updatable: Collection[str]) -> Iterator[Edit]:
    for name, asked in api.items():
        if not covers(live.get(name), asked):
            change = Change(field=f"api.{name}", before=live.get(name), after=asked)
            change.effect = "harmless" if name in updatable else "replace"
            yield Edit([change], operation, {name: asked})


def covers(live: Any, asked: Any) -> bool:
    """Whether what EKS shows is what was asked, allowing for the defaults that it adds."""
    if isinstance(asked, dict):
        return all(covers((live or {}).get(name), value) for name, value in asked.items())
    if isinstance(asked, list) and all(isinstance(each, str) for each in asked):
        return set(live or []) == set(asked)
    if isinstance(asked, list):
        return all(any(covers(item, each) for item in live or []) for each in asked)
    return bool(live == asked) or (live is None and not asked)
