"""A stack as the file that a person would write."""

import textwrap
from typing import Any

import yaml

from moorage.stackfile.problems import Problem
from moorage.stackfile.source_map import Word, typed

_WIDTH = 100
_ONE_LINE = 70
_FIRST = ("kind", "name", "cluster", "endpoint", "variant", "locations", "hostname")
_LAST = ("after", "adopt", "api")
_VERBATIM = ("api", "labels", "tags", "environment", "dimensions", "gpus")


class _Block(dict[str, Any]):
    """Written a field to a line, however short it is."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, _Block):
            return self.represent_mapping("tag:yaml.org,2002:map", data, flow_style=False)
        node: yaml.Node = super().represent_data(data)
        if isinstance(node, yaml.CollectionNode):
            items = data.values() if isinstance(data, dict) else data
            flat = not any(isinstance(item, dict) for item in items)
            node.flow_style = flat and len(str(data)) <= _ONE_LINE and "${" not in str(data)
        elif isinstance(node, yaml.ScalarNode) and _needs_quotes(data):
            node.style = '"'
        return node


def _needs_quotes(data: Any) -> bool:
    return isinstance(data, str) and not (
        data.isprintable() and typed(Word(data, bare=True)) == data
    )


def write(document: dict[str, Any], warnings: list[Problem]) -> str:
    """Each warning is a comment: above its resource if it has one, else at the top."""
    comments: dict[Any, list[str]] = {}
    for warning in warnings:
        own = warning.path[:1] == ("resources",) and len(warning.path) > 1
        if own and warning.path[1] in document["resources"]:
            local = Problem(warning.path[2:], warning.message, warning.suggestion)
            comments.setdefault(warning.path[1], []).append(_comment(local, "  "))
        else:
            comments.setdefault(None, []).append(_comment(warning, ""))
    head = _Block({name: value for name, value in document.items() if name != "resources"})
    resources = [
        "".join(comments.get(key, []))
        + textwrap.indent(_dump({key: _Block(_tidied(fields))}), "  ")
        for key, fields in document["resources"].items()
    ]
    return "".join(comments.get(None, [])) + _dump(head) + "resources:\n" + "\n".join(resources)


def _dump(data: dict[str, Any]) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**6)


def _comment(problem: Problem, indent: str) -> str:
    text = "".join(c if c.isprintable() else " " for c in str(problem))
    lines = textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=f"{indent}# ",
        subsequent_indent=f"{indent}#   ",
        break_on_hyphens=False,
        break_long_words=False,
    )
    return "\n".join(lines) + "\n"


def _tidied(node: Any) -> Any:
    if isinstance(node, list):
        return [_tidied(item) for item in node]
    if not isinstance(node, dict):
        return int(node) if isinstance(node, float) and node.is_integer() else node
    if node.keys() == {"location"}:
        return node["location"]
    names = dict.fromkeys([*_FIRST, *(name for name in node if name not in _LAST), *_LAST])
    return {n: node[n] if n in _VERBATIM else _tidied(node[n]) for n in names if n in node}
