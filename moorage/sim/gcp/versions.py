"""GKE versions and their aliases."""

import re

from moorage.sim.gcp.errors import invalid
from moorage.sim.gcp_scenario import GcpScenario


def default_version(settings: GcpScenario) -> str:
    return settings.versions[:2][-1]


def expand(settings: GcpScenario, alias: str, part: str = "Master") -> str:
    """The full version meant by "1.33", "1.33.8", "latest" or "-"."""
    if alias == "-":
        return default_version(settings)
    for version in settings.versions:
        if alias in ("latest", version) or version.startswith((f"{alias}.", f"{alias}-")):
            return version
    raise invalid(f'{part} version "{alias}" is unsupported.')


def numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def node_version(settings: GcpScenario, alias: str, master: str) -> str:
    version = master if alias in ("-", master) else expand(settings, alias, "Node")
    if numbers(version) > numbers(master):
        raise invalid(f'Node version "{version}" must not be newer than master "{master}".')
    return version


def master_upgrade(settings: GcpScenario, alias: str, master: str) -> str:
    version = expand(settings, alias)
    if numbers(version)[1] - numbers(master)[1] not in (0, 1):
        raise invalid(
            f'Master cannot be upgraded to "{version}": it moves up one minor version at a time.'
        )
    return version
