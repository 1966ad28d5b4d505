"""The most that moorage reads and shows: well above real use, and within Temporal's limits."""

FILE_BYTES = 8_000_000
FILES = 1000
DEPTH = 120
"""Operators' CRDs pass 40. Pydantic reads JSON to 200, and a payload adds levels of its own."""
VALUES = 200_000
"""In one file, and in a stack, once aliases and variables are expanded."""
CHARACTERS = 8_000_000
"""Likewise."""
DOCUMENT_BYTES = 750_000
"""The stack as JSON, which is a workflow's input."""
LARGE_BYTES = 4_000_000
"""Likewise, with manifests' objects. Past `DOCUMENT_BYTES`, the next two limits hold too."""
LARGE_PACKED_BYTES = 500_000
"""Compressed. It is less than `DOCUMENT_BYTES` of random text come to."""
LARGE_OBJECTS = 5000
"""A plan lists every object that it deletes, however large that makes it."""
RESOURCES = 500
CANDIDATES = 200
"""For one resource, once lists are expanded."""
DAYS = 366
PROBLEMS = 100
"""The most problems reported for one resource. Any others show once these are fixed."""

PLAN_CHANGES = 25_000
"""A plan with more is abridged, or a workflow task could take too long to read it."""
PLAN_BYTES = 5_000_000
"""Likewise, for its changes as JSON."""
PLAN_PACKED_BYTES = 800_000
"""Compressed. One 2 MB payload holds a plan beside the last stack, the report and the record."""
ROWS_BYTES = 2_000_000
"""The errors, attempts and warnings in a report. One with more is abridged."""
ROWS_PACKED_BYTES = 400_000
"""Likewise, compressed."""
MESSAGE_CHARACTERS = 4000
"""The longest text that quotes the cloud."""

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
