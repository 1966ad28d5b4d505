"""Compares one `api:` field with its live value in GKE."""

from typing import Any

from moorage.activities.providers.diff import Dialect, Edit, Effect, as_far_as_asked
from moorage.model.resource import Change


def api_edit(
    dialect: Dialect, path: str, live: Any, asked: Any, effect: Effect, *, destroys: bool
) -> Edit:
    found = dialect.compare(path, live, asked, destroys=destroys)
    before = as_far_as_asked(live, asked)
    change = Change(field=f"api.{path}", before=before, after=asked, effect=effect)
    unverified = [f"api.{each}" for each in found.unverified]
    return Edit([change] if found.differs else [], unverified=unverified)
