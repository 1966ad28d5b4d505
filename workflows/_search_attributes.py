"""Search attributes, by which Temporal's web UI filters workflows."""

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from moorage.model.graph import Route
from moorage.model.ids import SEARCH_ATTRIBUTES

_KEYS = [SearchAttributeKey.for_keyword(name) for name in SEARCH_ATTRIBUTES]


def set_attributes(route: Route, stack: str, kind: str, state: str) -> None:
    if route.searchable:
        pairs = zip(_KEYS, (stack, kind, state), strict=True)
        workflow.upsert_search_attributes([key.value_set(value) for key, value in pairs])
