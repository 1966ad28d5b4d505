"""The most that moorage reads: well above real use, and within Temporal's 2 MB payloads."""

FILE_BYTES = 4_000_000
FILES = 1000
DEPTH = 40
VALUES = 200_000
"""In one file, and in a stack, once aliases and variables are expanded."""
CHARACTERS = 2 * FILE_BYTES
"""Likewise."""
DOCUMENT_BYTES = 750_000
"""The stack as JSON, which is a workflow's input."""
RESOURCES = 500
CANDIDATES = 200
"""For one resource, once lists are expanded."""
DAYS = 366
FAULTS = 100
"""Explained for one resource. Any more show once these are mended."""

TOO_DEEP = f"values are nested deeper than the limit of {DEPTH} levels"


def excess(depth: int, values: int, characters: int) -> str | None:
    """The limit that a walk through a document has passed, in words."""
    if depth > DEPTH:
        return TOO_DEEP
    if values > VALUES or characters > CHARACTERS:
        return (
            f"with aliases and variables expanded, this passes the limit of {VALUES:,} values "
            f"or {CHARACTERS:,} characters"
        )
    return None
