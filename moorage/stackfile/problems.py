"""What is wrong with a stack, and where."""

from dataclasses import dataclass
from typing import Literal

Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Problem:
    path: Path
    """The field. A kind gives it from the resource down; the caller prefixes the rest."""
    message: str
    suggestion: str | None = None
    severity: Literal["error", "warning"] = "error"
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        field = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in self.path).lstrip(".")
        text = ": ".join(part for part in (place, field, self.message) if part)
        return f"{text}; {self.suggestion}" if self.suggestion else text


class InvalidStack(Exception):
    """Bad input, with every problem that was found."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("\n".join(str(problem) for problem in problems))
        self.problems = problems
