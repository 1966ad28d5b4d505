"""Telling references in a manifest's files from a pod's own text, such as a Hydra config's."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from moorage.model.references import REFERENCE
from moorage.stackfile import bounds
from moorage.stackfile.kinds import MODELS
from moorage.stackfile.problems import Problem
from moorage.stackfile.source_map import Word, at, reworded
from moorage.stackfile.stack import RESERVED_KEYS
from moorage.stackfile.suggestions import did_you_mean, shown

_NEEDLESS_ESCAPE = re.compile(r"\$\$\{(?![\w-]+\.[\w-]+\})")
_SAY_WHICH = "set `substitute: true` if that is meant, or `false` to apply the files as they are"


def escaped(
    objects: list[Any], resources: Mapping[str, Any], substitute: object, problems: list[Problem]
) -> list[Any]:
    """The objects, with `$${` wherever `${` is to reach the cluster.

    Unless `substitute` settles it, what names nothing in the stack is text, and what might be
    either gets a warning.
    """
    if substitute is True:
        return objects
    if substitute is False:
        return [reworded(each, lambda word: word.replace("${", "$${")) for each in objects]
    doubts: dict[str, Problem] = {}

    def doubt(word: Word, message: str, advice: str) -> None:
        doubts.setdefault(message, at(word.place, Problem((), message, advice, "warning")))

    def settled(word: Word, use: re.Match[str]) -> str:
        text, key, output = use[0], use[1], use[2]
        if key in RESERVED_KEYS:
            return text
        if key not in resources:
            advice = did_you_mean(key, [*resources, *RESERVED_KEYS])
        elif (outputs := _outputs(resources[key])) is None or output in outputs:
            doubt(word, f"{shown(text)} is replaced by an output of `{key}`", _SAY_WHICH)
            return text
        else:
            advice = did_you_mean(output, outputs) or f"`{key}` has no such output"
        if advice:
            doubt(word, f"{shown(text)} is no reference, so it is applied as written", advice)
        return f"${text}"

    def change(word: Word) -> str:
        if _NEEDLESS_ESCAPE.search(word):
            doubt(word, "`$${` is applied as `${`", _SAY_WHICH)
        return REFERENCE.sub(partial(settled, word), word)

    result = [reworded(each, change) for each in objects]
    problems += list(doubts.values())[: bounds.PROBLEMS]
    return result


def _outputs(fields: Any) -> tuple[str, ...] | None:
    """None while the kind is not known."""
    model = MODELS.get(str(fields.get("kind"))) if isinstance(fields, dict) else None
    return model.outputs if model else None
