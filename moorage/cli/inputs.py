"""Reading what the user named: stack files, stack names and saved plans."""

import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from moorage.activities.providers.registry import Registry
from moorage.cli.console import Screen
from moorage.cli.exits import BadInput
from moorage.cli.options import Source
from moorage.model.base import Data, Json
from moorage.model.graph import RunOptions
from moorage.runtime import logs
from moorage.stackfile.implied import every_key
from moorage.stackfile.loaded import Loaded
from moorage.stackfile.loader import load
from moorage.stackfile.stack import valid_name
from moorage.stackfile.suggestions import did_you_mean


class SavedPlan(Data):
    document: Json
    options: RunOptions
    digest: str

    def save(self, file: Path) -> None:
        try:
            file.write_text(self.model_dump_json(indent=2, exclude_defaults=True) + "\n", "utf-8")
        except OSError as error:
            raise BadInput(f"{file}: cannot be written: {error.strerror}") from None


def read_stack(source: Source, screen: Screen) -> Loaded:
    """An SDK is loaded only if one of its kinds is used."""
    logs.silence()
    registry = Registry(os.environ)
    loaded = load(
        source.files,
        name=source.name,
        variables=source.variables,
        check=lambda resource: registry.adapter(resource.kind).check(resource),
    )
    for warning in loaded.warnings:
        screen.warn(str(warning))
    return loaded


def read_name_or_stack(source: Source, screen: Screen) -> str | Json:
    """A single argument is a stack's name if it is a valid name and not a file."""
    word, *others = source.files
    plain = not (others or source.name or source.variables)
    if plain and word == valid_name(word) and not Path(word).is_file():
        return word
    return read_stack(source, screen).document


def check_name(stack: str) -> None:
    if stack != valid_name(stack):
        raise BadInput(f"`{stack}` is not a stack's name", "`moorage status` lists them")


def replacing(loaded: Loaded, keys: Sequence[str]) -> RunOptions:
    known = every_key(loaded.stack.resources)
    for key in keys:
        if key not in known:
            hint = did_you_mean(key, known)
            raise BadInput(f"--replace: the stack has no `{key}`", hint)
    return RunOptions(replace=sorted(set(keys)))


def read_saved_plan(file: Path) -> SavedPlan:
    foreign = BadInput(f"{file}: this is not a saved plan", "make one with `moorage plan --out`")
    try:
        saved = SavedPlan.model_validate_json(file.read_bytes())
    except OSError as error:
        raise BadInput(f"{file}: cannot be read: {error.strerror}") from None
    except ValidationError:
        raise foreign from None
    name = saved.document.get("name")
    if not (saved.digest and isinstance(name, str) and name == valid_name(name)):
        raise foreign
    return saved
