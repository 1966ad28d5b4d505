"""The GPUs that come with a machine type. Google is asked about a type that the tables lack."""

import re
from collections.abc import Sequence

from moorage.activities.providers.gcp.client import Google
from moorage.activities.support.calls import Call
from moorage.model.candidate import Candidate
from moorage.model.errors import CloudError
from moorage.stackfile.kinds.gcp import gpu_table, known_names
from moorage.stackfile.kinds.gcp.base import region_of

_TPU = re.compile(r"ct\d|tpu")
"""Compute Engine calls these accelerators too."""


class MachineTypes:
    def __init__(self, google: Google) -> None:
        self._google = google
        self._described: dict[str, tuple[str, int]] = {}

    async def with_gpus(self, project: str, candidate: Candidate) -> Candidate:
        """The candidate with the GPUs that its machine implies. Never derive a name from it.

        If Google will not say, the count is what the machine's name suggests.
        """
        if candidate.gpu or not (machine := candidate.machine):
            return candidate
        held = gpu_table.MACHINES.get(machine)
        if not known_names.is_known_machine(machine):
            held = await self._describe(project, machine, candidate.zones)
        gpu, count = held or ("", gpu_table.gpus_in(machine))
        return candidate.model_copy(update={"gpu": gpu, "count": count})

    async def _describe(
        self, project: str, machine: str, zones: Sequence[str]
    ) -> tuple[str, int] | None:
        """A type is the same in every zone that offers it, and never changes."""
        for zone in zones:
            if machine in self._described:
                break
            call = Call("compute", region_of(zone), "machineTypes.get", write=False)
            path = f"projects/{project}/zones/{zone}/machineTypes/{machine}"
            try:
                accelerators = (await self._google.get(call, path)).get("accelerators", [])
            except CloudError:
                continue
            gpus = (
                (each["guestAcceleratorType"], each.get("guestAcceleratorCount", 0))
                for each in accelerators
                if not _TPU.match(each["guestAcceleratorType"])
            )
            self._described[machine] = next(gpus, ("", 0))
        return self._described.get(machine)
