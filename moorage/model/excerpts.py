"""Shortening text that quotes the cloud, which sets no limit on its length."""

_GAP = " [...] "


def excerpt(text: str, most: int) -> str:
    """The start says what failed, and the end often says why."""
    if len(text) <= most:
        return text
    kept = max(most - len(_GAP), 0)
    tail = kept // 3
    return text[: kept - tail] + _GAP + text[len(text) - tail :]
