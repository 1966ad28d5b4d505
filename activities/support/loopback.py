"""Telling this machine's addresses from a real cloud's."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit


def is_simulated(environ: Mapping[str, str]) -> bool:
    """Whether a cloud's endpoint is overridden to this machine."""
    overrides = ("AWS_ENDPOINT_URL", "CLOUDSDK_API_ENDPOINT_OVERRIDES_")
    return any(is_loopback(url) for name, url in environ.items() if name.startswith(overrides))


def is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
