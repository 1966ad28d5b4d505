"""Conventions that Google's APIs share: names, labels, fingerprints, times and pages."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime

from moorage.sim.gcp.errors import invalid
from moorage.sim.wire import Json

COMPUTE_URL = "https://www.googleapis.com/compute/v1"
MAX_LABELS = 64


def check_name(field: str, name: str, longest: int, shortest: int = 1) -> None:
    if not (re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", name) and shortest <= len(name) <= longest):
        raise invalid(
            f'Invalid value for field "{field}": "{name}". It must be {shortest} to {longest} '
            "lowercase letters, digits or hyphens, start with a letter and not end with a hyphen."
        )


def check_labels(labels: Mapping[str, str]) -> None:
    if len(labels) > MAX_LABELS:
        raise invalid(f"A resource can have at most {MAX_LABELS} labels.")
    for key, value in labels.items():
        if not re.fullmatch(r"[a-z][-_a-z0-9]{0,62}=[-_a-z0-9]{0,63}", f"{key}={value}"):
            raise invalid(
                f'Invalid label "{key}": "{value}". Keys and values have at most 63 lowercase '
                "letters, digits, underscores and dashes, and keys start with a letter."
            )


def digest(value: object) -> bytes:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()


def fingerprint(value: object) -> str:
    return base64.b64encode(digest(value)[:8]).decode()


def project_number(project: str) -> str:
    return str(10**11 + int.from_bytes(digest(project)[:4]))


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def listing(key: str, items: list[Json]) -> Json:
    """Google leaves an empty list out."""
    return {key: items} if items else {}


def page(key: str, items: list[Json], token: str, size: str, largest: int) -> Json:
    if not re.fullmatch(r"[0-9]*", token + size):
        raise invalid("Invalid page token or page size.")
    start = int(token or 0)
    end = start + min(int(size or 0) or largest, largest)
    more = {"nextPageToken": str(end)} if end < len(items) else {}
    return listing(key, items[start:end]) | more
