"""The embedded server's web UI. One of the commands that share the server hosts it."""

import asyncio
import contextlib
import secrets
import selectors
import socket

from temporalio.client import Client

from moorage.runtime.access.files import LINK, write_private
from moorage.runtime.access.service import SealedService
from moorage.runtime.embedded.server import EmbeddedServer
from moorage.runtime.ports import HOST, listen

UI_PORT = 8233
_HOSTING = "hosting"
_POLL_SECONDS = 0.25


class WebUi:
    def __init__(self, server: EmbeddedServer) -> None:
        self._server = server
        self.file = server.folder / LINK
        """Holds the link, with its token."""
        self._listener: socket.socket | None = None
        self._take_over()

    @property
    def address(self) -> str:
        return self._link().partition("/?")[0]

    @property
    def token(self) -> str:
        return self._link().partition("token=")[2]

    async def host(self, client: Client) -> None:
        """Nothing is imported or started until a browser comes, which most commands never see."""
        while not (listener := self._listener or self._take_over()):
            await asyncio.sleep(_POLL_SECONDS)
        with selectors.DefaultSelector() as visitors:
            visitors.register(listener, selectors.EVENT_READ)
            while not visitors.select(0):
                await asyncio.sleep(_POLL_SECONDS)

        from moorage.runtime.gateway.pages import Pages
        from moorage.runtime.gateway.web import serving_web

        advice = "Open the link that `moorage serve` printed. It is in MOORAGE_HOME/*/web-ui.url."
        with Pages(self._server) as pages:
            async with serving_web(listener, displaying(client), pages.address, self.token, advice):
                await asyncio.Event().wait()

    def close(self) -> None:
        if self._listener:
            self._listener.close()

    def _take_over(self) -> socket.socket | None:
        """A token lasts only while this home holds its port, as open pages go on sending it."""
        presence = self._server.presence
        with presence.turn:
            if presence.others(_HOSTING):
                return None
            old = self.address
            self._listener = listen(int(old.rpartition(":")[2] or UI_PORT))
            address = f"http://{HOST}:{self._listener.getsockname()[1]}"
            if address != old:
                write_private(self.file, f"{address}/?token={secrets.token_hex(24)}\n")
            presence.enter(_HOSTING)
            return self._listener

    def _link(self) -> str:
        with contextlib.suppress(OSError):
            return self.file.read_text().strip()
        return ""


def displaying(client: Client) -> SealedService:
    service = client.service_client
    assert isinstance(service, SealedService)
    return SealedService(service.plain, service.keys, for_display=True)
