"""Endpoints, credentials and the default project, found where gcloud finds them."""

import configparser
import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import google.auth
from google.auth.credentials import Credentials
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import Request
from google.oauth2.credentials import Credentials as Token

from moorage.activities.gcp.errors import SIGN_IN
from moorage.contracts.faults import CloudError

CLOUD_PLATFORM = "https://www.googleapis.com/auth/cloud-platform"
_SERVICES = ("container", "compute", "iam", "cloudresourcemanager")
_PROJECT_VARIABLES = ("CLOUDSDK_CORE_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT")


def endpoint(environ: Mapping[str, str], service: str) -> str:
    """The service's address, without its version or a trailing slash."""
    overrides = {name: environ.get(_override(name), "") for name in _SERVICES}
    url = overrides[service] or f"https://{service}.googleapis.com"
    local = [name for name, override in overrides.items() if is_loopback(override)]
    if local and not is_loopback(url):
        raise CloudError(
            "invalid",
            f"{_override(local[0])} points at this machine, so {url} will not be called",
            f"point {_override(service)} there too, or unset both",
        )
    return url.rstrip("/").removesuffix("/v1").removesuffix("/compute")


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def find_credentials(environ: Mapping[str, str]) -> tuple[Credentials, str | None]:
    """The credentials, and the project that they name. It may block."""
    if token := environ.get("CLOUDSDK_AUTH_ACCESS_TOKEN", "").strip():
        return Token(token), None
    try:
        if file := environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            found = google.auth.load_credentials_from_file(file, scopes=[CLOUD_PLATFORM])
        else:
            found = google.auth.default(scopes=[CLOUD_PLATFORM], request=_Impatient())
    except (GoogleAuthError, OSError) as error:
        reason = str(error).partition(" To set up")[0]
        raise CloudError("denied", f"no Google credentials: {reason}", SIGN_IN) from error
    return found[0], found[1]


def configured_project(environ: Mapping[str, str]) -> str | None:
    named = (environ.get(variable) for variable in _PROJECT_VARIABLES)
    return next(filter(None, named), None) or _gcloud_project(environ)


def _override(service: str) -> str:
    return f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{service.upper()}"


def _gcloud_project(environ: Mapping[str, str]) -> str | None:
    homes = {"CLOUDSDK_CONFIG": "", "APPDATA": "gcloud", "HOME": ".config/gcloud"}
    folder = next((Path(environ[v], rest) for v, rest in homes.items() if environ.get(v)), None)
    if folder is None:
        return None
    active = environ.get("CLOUDSDK_ACTIVE_CONFIG_NAME")
    with suppress(OSError):
        active = active or (folder / "active_config").read_text().strip()
    config = configparser.ConfigParser(interpolation=None)
    with suppress(configparser.Error):
        config.read(folder / "configurations" / f"config_{active or 'default'}")
    return config.get("core", "project", fallback=None)


class _Impatient(Request):
    """Off Google's machines, the search for a metadata server must end in seconds."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        return super().__call__(*args, **options | {"timeout": 1})  # type: ignore[no-untyped-call]
