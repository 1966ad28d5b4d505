"""Reading a manifest's `files` into its `objects`, so that a run's input is complete."""

from pathlib import Path
from typing import Any

from moorage.stackfile import files, source_map
from moorage.stackfile.fields import listed
from moorage.stackfile.problems import InvalidStack, Problem


def inline_files(written: Any, problems: list[Problem]) -> None:
    """Changes the stack as written, in which each object keeps its own file and line."""
    resources = written.get("resources") if isinstance(written, dict) else None
    if not isinstance(resources, dict):
        return
    for key, fields in resources.items():
        if not (isinstance(fields, dict) and fields.get("kind") == "kubernetes.manifest"):
            continue
        names = listed(fields.get("files") or [])
        if names and all(isinstance(name, str) for name in names):
            path = ("resources", key, "files")
            found = [body for name in names for body in _objects_in(name, path, problems)]
            rest = {name: value for name, value in fields.items() if name != "files"}
            rest["objects"] = [*listed(fields.get("objects") or []), *found]
            resources[key] = source_map.Table(rest, source_map.place_of(fields))


def _objects_in(name: str, path: tuple[str, ...], problems: list[Problem]) -> list[Any]:
    place = source_map.place_of(name)
    source = Path(place.file or "").parent / name
    if not source.is_file() and not source.is_dir():
        raise InvalidStack(
            [source_map.at(place, Problem(path, f"there is no file or folder {source}"))]
        )
    documents = files.read_documents([source.absolute() if name == "-" else source], problems)
    return [body for document in documents for body in _unpacked(document)]


def _unpacked(document: Any) -> list[Any]:
    """`kubectl get -o yaml` wraps several objects in a List."""
    is_list = isinstance(document, dict) and document.get("kind") == "List"
    return list(listed(document.get("items") or [])) if is_list else [document]
