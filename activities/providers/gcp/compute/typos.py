"""Names that exist nowhere at Google. Such a name is a mistake, and never a lack of capacity.

Only names that moorage's tables lack are looked up, and a read that fails refuses nothing.
"""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlencode

from moorage.activities.providers.gcp.client import Google
from moorage.activities.providers.gcp.documents import tail
from moorage.activities.support.calls import Call
from moorage.model.errors import CloudError, ErrorInfo, error_info
from moorage.stackfile.kinds.gcp import gpu_table, known_names
from moorage.stackfile.kinds.gcp.base import region_of


@dataclass(frozen=True)
class Typos:
    google: Google
    project: str

    async def find(
        self, places: Iterable[str], machine: str = "", gpu: str = ""
    ) -> ErrorInfo | None:
        checks = [self._place(place) for place in places if not known_names.is_known_place(place)]
        if machine and not known_names.is_known_machine(machine):
            hint = known_names.machine_hint(machine)
            checks.append(self._type("machineTypes", "machine type", machine, hint))
        if gpu and gpu not in gpu_table.GPUS:
            checks.append(self._type("acceleratorTypes", "GPU", gpu, gpu_table.gpu_hint(gpu)))
        return next(filter(None, await asyncio.gather(*checks)), None)

    async def _place(self, place: str) -> ErrorInfo | None:
        region = region_of(place)
        call = Call("compute", region, "regions.get", write=False)
        try:
            found = await self.google.get(call, f"projects/{self.project}/regions/{region}")
        except CloudError as error:
            # The refusal may be about the project instead.
            exists = error.info.class_ not in ("not_found", "invalid") or region not in str(error)
        else:
            # A region's list may leave out its AI zones, whose names end in more than a letter.
            is_listed = len(place.removeprefix(region)) == len("-a")
            exists = not is_listed or place in map(tail, found.get("zones", [place]))
        message = f"Google has no {'region' if place == region else 'zone'} {place}"
        return None if exists else error_info("invalid", message, known_names.place_hint(place))

    async def _type(self, kind: str, what: str, name: str, hint: str | None) -> ErrorInfo | None:
        call = Call("compute", "global", f"{kind}.aggregatedList", write=False)
        query = urlencode({"filter": f'name = "{name}"'})
        path = f"projects/{self.project}/aggregated/{kind}?{query}"
        try:
            pages = await self.google.pages(call, path)
        except CloudError:
            return None
        zones = [zone for page in pages for zone in page.get("items", {}).values()]
        if not zones or any(zone.get(kind) for zone in zones):
            return None
        return error_info("invalid", f"Google has no {what} {name} in any zone", hint)
