"""Fields that the server fills in. Nobody owns them, so server-side apply never removes them."""

import base64
from typing import Any

from moorage.activities.providers.kubernetes.client import MANAGER
from moorage.activities.providers.kubernetes.objects import ObjectRef
from moorage.model.base import Json

PATCH_MANAGER = f"{MANAGER}-patch"
"""The field manager of the patch that removes them."""

_STRATEGIES = {
    ("apps", "Deployment"): ("strategy", "Recreate"),
    ("apps", "StatefulSet"): ("updateStrategy", "OnDelete"),
}


def claim(obj: ObjectRef, request: Json, live: Json | None) -> None:
    """Change the request so that it owns what it sets."""
    if _is_secret(obj):
        _encode_string_data(request)
    elif live and (strategy := _STRATEGIES.get((obj.group, obj.kind))):
        field, spec = strategy[0], request.get("spec")
        # The patch shares the type that it set, which would outlast the file's.
        if _fields_of(live, PATCH_MANAGER) and isinstance(spec, dict):
            spec[field] = {"type": "RollingUpdate"} | _mapping(spec, field)


def removal(obj: ObjectRef, request: Json, live: Json) -> Json:
    """The merge patch that must go before the request. It is empty for most."""
    if _is_secret(obj):
        stale = _stale_keys(request, live)
        return {"data": dict.fromkeys(stale)} if stale else {}
    if strategy := _STRATEGIES.get((obj.group, obj.kind)):
        field, wanted = strategy
        asked = _mapping(request, "spec", field)
        switches = asked.get("type") == wanted and not asked.get("rollingUpdate")
        if switches and "rollingUpdate" in _mapping(live, "spec", field):
            return {"spec": {field: {"type": wanted, "rollingUpdate": None}}}
    return {}


def before_patch(request: Json, patch: Json, live: Json) -> Json:
    """The request as a dry run can take it, since no patch has gone before."""
    held = {field: live["spec"][field] for field in patch.get("spec", {})}
    return request | {"spec": request["spec"] | held} if held else request


def patched(target: Json, patch: Json) -> Json:
    """What the server makes of a JSON merge patch."""
    result = dict(target)
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, dict):
            result[name] = patched(_mapping(target, name), value)
        else:
            result[name] = value
    return result


def _is_secret(obj: ObjectRef) -> bool:
    return (obj.group, obj.kind) == ("", "Secret")


def _encode_string_data(request: Json) -> None:
    """Anything but text is left for the server to refuse."""
    texts, data = _mapping(request, "stringData"), request.get("data") or {}
    if texts and isinstance(data, dict) and all(isinstance(text, str) for text in texts.values()):
        del request["stringData"]
        request["data"] = data | {
            key: base64.b64encode(text.encode(errors="surrogateescape")).decode()
            for key, text in texts.items()
        }


def _stale_keys(request: Json, live: Json) -> list[str]:
    """The keys that version 0.1 sent as `stringData`, and that the file has since dropped."""
    if live.get("immutable"):
        return []
    sent = _mapping(_fields_of(live, MANAGER), "f:stringData")
    entries = live["metadata"].get("managedFields", [])
    owned = {key for entry in entries for key in _mapping(entry, "fieldsV1", "f:data")}
    dropped = [key for key in _mapping(live, "data") if key not in _mapping(request, "data")]
    return [key for key in dropped if f"f:{key}" in sent and f"f:{key}" not in owned]


def _fields_of(live: Json, manager: str) -> Json:
    entries = live["metadata"].get("managedFields", [])
    return next((_mapping(each, "fieldsV1") for each in entries if each["manager"] == manager), {})


def _mapping(node: Any, *path: str) -> Json:
    for name in path:
        node = node.get(name) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}
