"""A site is a folder, and a server a file in it. A site's file `stock` says what it delivers."""

from pathlib import Path

from moorage.activities.providers.base import CloudClient, ResourceAdapter
from moorage.model.candidate import Candidate
from moorage.model.errors import CloudError
from moorage.model.location import Location, SearchScope
from moorage.model.resource import Observation, ResourceRef


class ToyClient(CloudClient):
    async def identify(self, identity, specs):
        return identity

    def site(self, name):
        return Path(self.environ["TOY_CLOUD"], name)


class ServerAdapter(ResourceAdapter):
    lag = 0

    def search_scope(self, spec, identity):
        return SearchScope.of(sites=spec.sites)

    async def known_refs(self, desired, generation):
        return [
            ResourceRef(
                kind="toy.server",
                name=f"{desired.stack}-{desired.key}",
                location=Location(region=site),
                candidate=Candidate(region=site),
                gpus=1,
            )
            for site in desired.spec.sites
        ]

    async def discover(self, scope, stack):
        files = [file for site in scope["sites"] for file in self.cloud.site(site).glob("*.json")]
        return [ResourceRef.model_validate_json(file.read_text()) for file in files]

    async def observe(self, ref, desired):
        if not self._file(ref).exists():
            return None
        found = ResourceRef.model_validate_json(self._file(ref).read_text())
        if self._stock(ref) == "slow":
            return Observation(ref=found, phase="pending", waiting_for="a machine", size=1)
        outputs = {"name": ref.name}
        return Observation(
            ref=found, phase="ready", delivered=True, size=1, running=1, outputs=outputs
        )

    async def create(self, desired, ref):
        if self._stock(ref) == "none":
            raise CloudError("stockout", f"{ref.location.region} is sold out")
        self._file(ref).write_text(ref.model_dump_json())

    async def update(self, desired, observed, changes):
        raise CloudError("invalid", "a toy server has nothing to change")

    async def set_ownership(self, ref, ownership):
        self._file(ref).write_text(ref.with_ownership(ownership).model_dump_json())

    async def delete(self, ref):
        self._file(ref).unlink(missing_ok=True)

    def _file(self, ref):
        return self.cloud.site(ref.location.region) / f"{ref.name}.json"

    def _stock(self, ref):
        return (self.cloud.site(ref.location.region) / "stock").read_text()
