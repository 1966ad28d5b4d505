"""How a cloud plugs into the simulator.

A cloud is a class built from a `World` that meets `Cloud`. To add one, construct it in
`Simulator.__init__` and mount its settings on `Scenario`. For each request the simulator asks the
clouds in turn to `route` it, applies rate limits and faults to the `Action` it gets, runs that and
records the call. Routing and running happen under the world's lock with the clock up to date, so a
cloud needs no locks or threads of its own.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from moorage.sim.rules import ErrorReply

Json = dict[str, Any]


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    """Percent-decoded, without the query."""
    query: Mapping[str, list[str]]
    headers: Mapping[str, str]
    """Names are in lower case."""
    body: bytes

    def parameter(self, name: str, default: str = "") -> str:
        return self.query.get(name, [default])[0]


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def json(
        cls, document: object, status: int = 200, headers: Mapping[str, str] | None = None
    ) -> Self:
        body = json.dumps(document).encode()
        return cls(status, body, {"Content-Type": "application/json", **(headers or {})})


class Refusal(Exception):
    """Raised by `Action.run` to answer with an error, which `Cloud.refuse` puts on the wire."""

    def __init__(self, status: int, code: str | None, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message

    @classmethod
    def of(cls, error: ErrorReply) -> Self:
        return cls(error.status, error.code, error.message)


@dataclass(frozen=True)
class Action:
    """A request that a cloud has recognised and not yet acted on."""

    name: str
    """As faults and the ledger spell it: `nodePools.create`, `sagemaker:CreateEndpoint`."""
    service: str
    region: str
    """With `service`, the scope of rate limits."""
    place: str
    target: str
    write: bool
    body: Json
    run: Callable[[], Reply]
    """Does the work. It changes nothing if it raises `Refusal`, as for missing credentials."""


class Cloud(Protocol):
    def environment(self, url: str) -> dict[str, str]:
        """The variables that point this cloud's clients at `url`."""

    def route(self, request: Request) -> Action | None:
        """Recognise a request, without side effects or errors. None if it is for another cloud."""

    def refuse(self, action: Action, refusal: Refusal) -> Reply:
        """Put an error in the shape of the action's service."""

    def throttle(self, action: Action) -> Refusal:
        """What the action's service says when it is called too often."""
