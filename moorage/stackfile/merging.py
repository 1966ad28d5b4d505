"""Laying one JSON document over another."""

from moorage.model.base import Json


def merged(*layers: Json) -> Json:
    """Later layers win, mapping by mapping. None sets nothing."""
    result: Json = {}
    for layer in layers:
        for name, value in layer.items():
            if isinstance(value, dict):
                below = result.get(name)
                result[name] = merged(below if isinstance(below, dict) else {}, value)
            elif value is not None:
                result[name] = value
    return result
