"""The differences that EKS fixes by replacing a group's nodes in turn."""

from moorage.activities.providers.diff import Edit
from moorage.model.base import Json

UPGRADE = "UpdateNodegroupVersion"


def with_upgrade(edits: list[Edit], live: Json, api: Json) -> list[Edit]:
    """The `api` edits, with those that one rolling update can make joined into it."""
    differing = {change.field for edit in edits for change in edit.changes}
    fields = differing & _upgradable(live, api, differing)
    if not fields:
        return edits
    rolled = [edit for edit in edits if any(change.field in fields for change in edit.changes)]
    upgrade = Edit(
        [c.model_copy(update={"effect": "disruptive"}) for edit in rolled for c in edit.changes],
        UPGRADE,
        _request(live, api, fields),
        [name for edit in rolled for name in edit.unverified],
    )
    return [*(edit for edit in edits if edit not in rolled), upgrade]


def _upgradable(live: Json, api: Json, differing: set[str]) -> set[str]:
    """EKS never goes back to an earlier release, so one changes only with the version."""
    fields = set()
    has, asked = live.get("launchTemplate"), api.get("launchTemplate", {})
    if has and all(has.get(key) == asked[key] for key in asked.keys() - {"version"}):
        fields.add("api.launchTemplate")
    if "api.version" in differing:
        fields |= {"api.version", "api.releaseVersion"}
    return fields


def _request(live: Json, api: Json, fields: set[str]) -> Json:
    request: Json = {}
    if "api.launchTemplate" in fields:
        request["launchTemplate"] = api["launchTemplate"]
    if "api.version" in fields or live.get("amiType") != "CUSTOM":
        # Without these, EKS would also move to the cluster's version and the latest release.
        request["version"] = api.get("version", live["version"])
        if api.get("releaseVersion", "latest") != "latest":
            request["releaseVersion"] = api["releaseVersion"]
    return request
