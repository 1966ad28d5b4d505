"""From files to a checked stack."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from moorage.spec import files, tree, yaml_reader
from moorage.spec.checking import Check, document_of, parse
from moorage.spec.problems import InvalidStack, Problem
from moorage.spec.problems import Path as FieldPath
from moorage.spec.stack import Stack
from moorage.spec.tree import Place, Table


@dataclass(frozen=True)
class Loaded:
    stack: Stack
    document: dict[str, Any]
    """Plain JSON for the `Up` workflow: variables filled in, references kept, no defaults."""
    warnings: list[Problem]
    written: Any = field(repr=False, compare=False)

    def locate(self, path: FieldPath) -> Place:
        """The file and line of a field, such as `("resources", "gpus", "nodes")`."""
        return tree.locate(self.written, path)


def load(
    sources: Sequence[str | Path],
    *,
    name: str | None = None,
    variables: Mapping[str, str] = {},
    check: Check | None = None,
) -> Loaded:
    """Read files, folders or `-`. Raises `InvalidStack` with every fault, each at its line."""
    problems: list[Problem] = []
    written = read_documents(sources, problems)[0]
    return checked(written, problems, name=name, variables=variables, check=check)


def read_documents(sources: Sequence[str | Path], problems: list[Problem]) -> list[Any]:
    """Every document in the sources. Raises if any file cannot be read to its end."""
    documents: list[Any] = []
    fatal: list[Problem] = []
    names: list[str] = []
    for source in sources:
        try:
            names += files.files_of(source)
        except InvalidStack as error:
            fatal += error.problems
    for file in dict.fromkeys(names):
        try:
            documents += yaml_reader.read(files.text_of(file), file, problems)
        except InvalidStack as error:
            fatal += error.problems
    if fatal:
        raise InvalidStack(tree.located([*problems, *fatal], None))
    if not documents:
        advice = "a stack needs `name` and `resources`"
        raise InvalidStack([Problem((), "there is nothing to read", advice, file=", ".join(names))])
    return documents


def checked(
    written: Any,
    earlier: list[Problem],
    *,
    name: str | None,
    variables: Mapping[str, str],
    check: Check | None = None,
) -> Loaded:
    """Check a stack as written, adding to the problems that were met in reading it."""
    if name is not None and isinstance(written, Table):
        rest = {key: value for key, value in written.items() if key != "name"}
        written = Table({"name": tree.Word(name, Place("--name")), **rest}, written.place)
    errors = [problem for problem in earlier if problem.severity == "error"]
    try:
        stack, warnings = parse(written, check=check, variables=variables)
    except InvalidStack as error:
        raise InvalidStack(tree.located([*errors, *error.problems], written)) from None
    if errors:
        raise InvalidStack(tree.located(errors, written))
    return Loaded(stack, document_of(stack), tree.located([*earlier, *warnings], written), written)
