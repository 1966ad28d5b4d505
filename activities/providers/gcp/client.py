"""One worker's connection to Google Cloud."""

import threading
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from moorage.activities.providers.base import CloudClient
from moorage.activities.providers.gcp import errors, settings
from moorage.activities.support.calls import HTTP_TIMEOUT, Call, send
from moorage.activities.support.rate_limit import Limiter
from moorage.activities.support.shared_reads import SharedListing
from moorage.model.base import Json
from moorage.model.errors import CloudError
from moorage.model.graph import CloudIdentity
from moorage.stackfile.resource import Resource

if TYPE_CHECKING:
    from moorage.activities.providers.gcp.connection import Connection

T = TypeVar("T")


class Google(CloudClient):
    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(environ)
        self._limiter = Limiter("gcp")
        self.reads: SharedListing[Json] = SharedListing()
        self._connection: Connection | None = None
        self._connecting = threading.Lock()

    @property
    def connection(self) -> "Connection":
        """Use it only inside `send`. It is imported lazily, to keep validation fast."""
        from moorage.activities.providers.gcp.connection import Connection

        with self._connecting:
            self._connection = self._connection or Connection(self.environ)
            return self._connection

    async def identify(self, identity: CloudIdentity, specs: list[Resource]) -> CloudIdentity:
        signing_in = Call("oauth2", "global", "token", write=False)
        default = await self.send(signing_in, lambda: self.connection.sign_in())
        project = identity.project or default
        named = [getattr(spec, "project", None) for spec in specs if not spec.parent_key()]
        if not project and not all(named):
            raise CloudError(
                "invalid",
                "no Google Cloud project is set",
                "give `project:` in the stack file, or set CLOUDSDK_CORE_PROJECT",
            )
        return identity.model_copy(update={"project": project})

    async def send(self, call: Call, request: Callable[[], T]) -> T:
        def classified() -> T:
            with self.connection.classifying(call.service):
                return request()

        return await send(call, classified, self._limiter)

    async def call(
        self,
        call: Call,
        method: str,
        path: str,
        body: Json | None = None,
        query: Mapping[str, str] | None = None,
    ) -> Json:
        """One request without an SDK. `path` follows the version."""

        def request() -> Json:
            origin = settings.endpoint(self.environ, call.service)
            version = "compute/v1" if call.service == "compute" else "v1"
            reply = self.connection.session(origin).request(
                method, f"{origin}/{version}/{path}", json=body, params=query, timeout=HTTP_TIMEOUT
            )
            if not reply.ok:
                raise errors.refusal(reply.status_code, reply.text)
            answer: Json = reply.json() if reply.content or not call.write else {}
            return answer

        return await self.send(call, request)

    async def get(self, call: Call, path: str, within: float = 0) -> Json:
        """A read that is merged with others of the same path. The answer must not be changed."""
        read = partial(self.call, call, "GET", path)
        return await self.reads.next((call.service, path), read, within)

    async def pages(self, call: Call, path: str, method: str = "GET") -> list[Json]:
        """Every page of a listing, shared as `get` is."""

        async def read() -> Json:
            pages = [await self.call(call, method, path)]
            while token := pages[-1].get("nextPageToken"):
                pages.append(await self.call(call, method, path, query={"pageToken": token}))
            return {"pages": pages}

        return list((await self.reads.next((call.service, path, "pages"), read))["pages"])


async def none_if_absent(request: Awaitable[T]) -> T | None:
    """The answer, or None if Google says that the resource does not exist."""
    try:
        return await request
    except CloudError as error:
        if error.info.class_ == "not_found":
            return None
        raise
