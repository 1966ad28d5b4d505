"""What the writer may have meant."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 12
_LONGEST_SHOWN = 60


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    by_letters = {_letters(name): name for name in known}
    letters = _letters(word[:200])
    close = get_close_matches(letters, by_letters, n=1, cutoff=0.7)
    close = close or [name for name in by_letters if len(letters) > 2 and letters in name]
    return f"did you mean `{by_letters[close[0]]}`?" if close else None


def choose_from(word: str, known: Iterable[str]) -> str | None:
    """The nearest of `known`, or else a list of them."""
    names = list(known)
    listed = ", ".join(names[:_MOST_LISTED]) + (", ..." if len(names) > _MOST_LISTED else "")
    return did_you_mean(word, names) or (f"choose from {listed}" if names else None)


def shown(value: object) -> str:
    """A value as a message quotes it: short, on one line, and with nothing invisible."""
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if value is None or value == "":
        return "an empty value"
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value)[:_LONGEST_SHOWN])
    return f"`{text}...`" if len(str(value)) > _LONGEST_SHOWN else f"`{text}`"


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
