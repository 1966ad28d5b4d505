"""Reading a manifest's `files` into its `objects`, so that a run's input is complete."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from moorage.stackfile import files, source_map
from moorage.stackfile.escaping import escaped
from moorage.stackfile.fields import listed
from moorage.stackfile.problems import InvalidStack, Problem
from moorage.stackfile.source_map import Table


def inline_files(written: Any, problems: list[Problem]) -> None:
    """Changes the stack as written, in which each object keeps its own file and line."""
    resources = written.get("resources") if isinstance(written, dict) else None
    if not isinstance(resources, dict):
        return
    for key, fields in resources.items():
        if not (isinstance(fields, dict) and fields.get("kind") == "kubernetes.manifest"):
            continue
        inlined = Table(fields, source_map.place_of(fields))
        objects = listed(fields.get("objects") or [])
        if any(map(_is_list, objects)):
            inlined["objects"] = objects = list(_unpacked(objects))
        names = listed(fields.get("files") or [])
        if names and all(isinstance(name, str) for name in names):
            path = ("resources", key, "files")
            found = [body for name in names for body in _objects_in(name, path, problems)]
            substitute = source_map.typed(fields.get("substitute"))
            if isinstance(substitute, bool):
                del inlined["substitute"]
            del inlined["files"]
            inlined["objects"] = [*objects, *escaped(found, resources, substitute, problems)]
        resources[key] = inlined


def _objects_in(name: str, path: tuple[str, ...], problems: list[Problem]) -> Iterator[Any]:
    place = source_map.place_of(name)
    source = Path(place.file or "").parent / name
    if not source.is_file() and not source.is_dir():
        raise InvalidStack(
            [source_map.at(place, Problem(path, f"there is no file or folder {source}"))]
        )
    sources = [source.absolute() if name == "-" else source]
    return _unpacked(files.read_documents(sources, problems, last_key_wins=True))


def _is_list(document: Any) -> bool:
    """A custom kind may end in `List` too, but its objects have names."""
    if not isinstance(document, dict):
        return False
    kind, metadata = str(document.get("kind")), document.get("metadata")
    named = isinstance(metadata, dict) and "name" in metadata
    return kind == "List" or (kind.endswith("List") and "items" in document and not named)


def _unpacked(documents: list[Any]) -> Iterator[Any]:
    for document in documents:
        if _is_list(document):
            items = listed(document.get("items") or [])
            yield from _unpacked([_with_kind(item, document) for item in items])
        else:
            yield document


def _with_kind(item: Any, wrapper: dict[str, Any]) -> Any:
    """The API server leaves the kind out of the items of a list such as a ConfigMapList."""
    kind = wrapper["kind"].removesuffix("List")
    if not (kind and isinstance(item, dict)) or "kind" in item or "apiVersion" in item:
        return item
    head = {"apiVersion": wrapper.get("apiVersion"), "kind": kind}
    return Table(head | item, source_map.place_of(item))
