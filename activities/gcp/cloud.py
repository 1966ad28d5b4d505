"""One worker's connection to Google Cloud."""

import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

import requests
from google.auth.credentials import Credentials
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import AuthorizedSession, Request
from requests.adapters import HTTPAdapter

from moorage.activities.calls import HTTP_TIMEOUT, Call, send
from moorage.activities.gcp import errors, settings
from moorage.activities.kind import Cloud
from moorage.activities.limiter import Limiter
from moorage.activities.listing import SharedListing
from moorage.contracts.base import Json
from moorage.contracts.blueprint import Scope
from moorage.contracts.faults import CloudError, Unanswered
from moorage.spec.resource import Resource

T = TypeVar("T")

_CONNECTIONS = 32  # One for each thread that `send` has.


class Google(Cloud):
    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(environ)
        self._limiter = Limiter()
        self.reads: SharedListing[Json] = SharedListing()
        self._found: tuple[Credentials, str | None] | None = None
        self._sessions: dict[str, AuthorizedSession] = {}
        self._connecting = threading.RLock()

    async def identify(self, scope: Scope, specs: list[Resource]) -> Scope:
        default = await self.send(Call("oauth2", "global", "token", write=False), self._sign_in)
        project = scope.project or default
        named = [getattr(spec, "project", None) for spec in specs if not spec.parent_key()]
        if not project and not all(named):
            raise CloudError(
                "invalid",
                "no Google Cloud project is set",
                "give `project:` in the stack file, or set CLOUDSDK_CORE_PROJECT",
            )
        return scope.model_copy(update={"project": project})

    async def send(self, call: Call, request: Callable[[], T]) -> T:
        def classified() -> T:
            with _classifying(call.service):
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
        """One request to Compute Engine, IAM or Resource Manager. `path` follows the version."""

        def request() -> Json:
            origin = settings.endpoint(self.environ, call.service)
            version = "compute/v1" if call.service == "compute" else "v1"
            reply = self._session(origin).request(
                method, f"{origin}/{version}/{path}", json=body, params=query, timeout=HTTP_TIMEOUT
            )
            if not reply.ok:
                raise errors.refusal(reply.status_code, reply.text)
            answer: Json = reply.json() if reply.content or not call.write else {}
            return answer

        return await self.send(call, request)

    async def get(self, call: Call, path: str) -> Json:
        """A read that is merged with others of the same path. The answer must not be changed."""
        return await self.reads.next((call.service, path), lambda: self.call(call, "GET", path))

    async def pages(self, call: Call, path: str, method: str = "GET") -> list[Json]:
        """Every page of a listing, shared as `get` is."""

        async def read() -> Json:
            pages = [await self.call(call, method, path)]
            while token := pages[-1].get("nextPageToken"):
                pages.append(await self.call(call, method, path, query={"pageToken": token}))
            return {"pages": pages}

        return list((await self.reads.next((call.service, path, "pages"), read))["pages"])

    def credentials(self) -> Credentials:
        """It may block, so it is for use inside `send`."""
        return self._credentials_and_project()[0]

    def _credentials_and_project(self) -> tuple[Credentials, str | None]:
        with self._connecting:
            self._found = self._found or settings.find_credentials(self.environ)
            return self._found

    def _sign_in(self) -> str | None:
        credentials, project = self._credentials_and_project()
        if not credentials.valid:
            credentials.refresh(Request())
        return settings.configured_project(self.environ) or project

    def _session(self, origin: str) -> AuthorizedSession:
        with self._connecting:
            if origin not in self._sessions:
                self._sessions[origin] = AuthorizedSession(self.credentials())
                tune(self._sessions[origin], origin)
            return self._sessions[origin]


def tune(session: requests.Session, origin: str) -> None:
    session.mount(origin, HTTPAdapter(pool_maxsize=_CONNECTIONS))
    session.trust_env = not settings.is_loopback(origin)  # A proxy cannot reach our loopback.


async def if_there(request: Awaitable[T]) -> T | None:
    """The answer, or None if Google says that there is no such thing."""
    try:
        return await request
    except CloudError as error:
        if error.fault.class_ == "not_found":
            return None
        raise


@contextmanager
def _classifying(service: str) -> Iterator[None]:
    try:
        yield
    except requests.JSONDecodeError as error:
        raise CloudError("transient", f"Google's {service} API sent a garbled reply") from error
    except (requests.RequestException, TransportError) as error:
        message = f"no answer from Google's {service} API ({type(error).__name__})"
        raise Unanswered(message) from error
    except GoogleAuthError as error:
        if error.retryable:
            raise CloudError("transient", f"signing in to Google failed: {error}") from error
        raise CloudError(
            "denied", "Google refused the credentials, which may have expired", errors.SIGN_IN
        ) from error
