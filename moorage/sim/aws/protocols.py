"""AWS's wire protocols. Each turns a request into a document and a document into a reply.

In a document, a timestamp is seconds since the epoch.
"""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl
from xml.etree.ElementTree import Element, SubElement, tostring

import cbor2
from botocore.model import ListShape, OperationModel, Shape, StructureShape

from moorage.sim.aws.shapes import project
from moorage.sim.wire import Json, Refusal, Reply, Request


class Protocol(ABC):
    @abstractmethod
    def operation_name(self, request: Request) -> str: ...

    @abstractmethod
    def parse(self, shape: Shape | None, request: Request) -> Any:
        """The request's parameters, or ValueError if they cannot be read."""

    @abstractmethod
    def reply(self, operation: OperationModel, result: Json) -> Reply: ...

    @abstractmethod
    def refusal(self, error: Refusal) -> Reply: ...


def protocol_of(request: Request) -> Protocol:
    """Goes by the request, not the service: CloudWatch's clients use all three."""
    if request.headers.get("smithy-protocol") == "rpc-v2-cbor":
        return Cbor()
    if "x-amz-target" in request.headers:
        return AwsJson(request.headers.get("content-type", "application/x-amz-json-1.1"))
    return Query()


@dataclass(frozen=True)
class AwsJson(Protocol):
    content_type: str

    def operation_name(self, request: Request) -> str:
        return request.headers["x-amz-target"].rpartition(".")[2]

    def parse(self, shape: Shape | None, request: Request) -> Any:
        return json.loads(request.body or b"{}")

    def reply(self, operation: OperationModel, result: Json) -> Reply:
        shape = operation.output_shape
        return self._encode(project(shape, result, _number) if shape else {})

    def refusal(self, error: Refusal) -> Reply:
        return self._encode({"__type": error.code, "message": error.message}, error.status)

    def _encode(self, document: Json, status: int = 200) -> Reply:
        return Reply.json(document, status, {"Content-Type": self.content_type})


class Cbor(Protocol):
    def operation_name(self, request: Request) -> str:
        return request.path.rpartition("/")[2]

    def parse(self, shape: Shape | None, request: Request) -> Any:
        try:
            return cbor2.loads(request.body) if request.body else {}
        except cbor2.CBORDecodeError as error:
            raise ValueError(error) from error

    def reply(self, operation: OperationModel, result: Json) -> Reply:
        shape = operation.output_shape
        return self._encode(project(shape, result, _number_or_time) if shape else {})

    def refusal(self, error: Refusal) -> Reply:
        return self._encode({"__type": error.code, "message": error.message}, error.status)

    def _encode(self, document: Json, status: int = 200) -> Reply:
        headers = {"Content-Type": "application/cbor", "Smithy-Protocol": "rpc-v2-cbor"}
        return Reply(status, cbor2.dumps(document, datetime_as_timestamp=True), headers)


class Query(Protocol):
    def operation_name(self, request: Request) -> str:
        return dict(parse_qsl(request.body.decode(errors="replace"))).get("Action", "")

    def parse(self, shape: Shape | None, request: Request) -> Any:
        tree: Json = {}
        for key, text in parse_qsl(request.body.decode(), keep_blank_values=True):
            *parents, leaf = key.split(".")
            node = tree
            for parent in parents:
                node = node.setdefault(parent, {})
                if not isinstance(node, dict):
                    raise ValueError(f"{key} conflicts with another parameter")
            node[leaf] = text
        return _from_form(shape, {k: v for k, v in tree.items() if k not in ("Action", "Version")})

    def reply(self, operation: OperationModel, result: Json) -> Reply:
        shape = operation.output_shape
        content = project(shape, result, _text) if shape else {}
        return xml(f"{operation.name}Response", {f"{operation.name}Result": content})

    def refusal(self, error: Refusal) -> Reply:
        fault = "Sender" if error.status < 500 else "Receiver"
        details = {"Type": fault, "Code": error.code, "Message": error.message}
        return xml("ErrorResponse", {"Error": details}, error.status)


def _number(shape: Shape, value: Any) -> Any:
    return float(value) if shape.type_name in ("float", "double") else value


def _number_or_time(shape: Shape, value: Any) -> Any:
    if shape.type_name == "timestamp":
        return datetime.fromtimestamp(value, UTC)
    return _number(shape, value)


def _text(shape: Shape, value: Any) -> str:
    if shape.type_name == "timestamp":
        return datetime.fromtimestamp(value, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return value if isinstance(value, str) else json.dumps(value)


def _from_form(shape: Shape | None, node: Any) -> Any:
    """Gives a form's strings their types. What fits no shape is left for the check to refuse."""
    if isinstance(shape, StructureShape) and isinstance(node, dict):
        return {name: _from_form(shape.members.get(name), part) for name, part in node.items()}
    if isinstance(shape, ListShape):
        items = node.get("member") if isinstance(node, dict) else node or {}
        if isinstance(items, dict):
            return [_from_form(shape.member, items[index]) for index in sorted(items, key=int)]
    return scalar_from_form(shape, node)


def scalar_from_form(shape: Shape | None, node: Any) -> Any:
    if shape is None or shape.type_name == "string" or not isinstance(node, str):
        return node
    if shape.type_name == "timestamp":
        return datetime.fromisoformat(node).timestamp()
    return json.loads(node)


def xml(name: str, content: Json, status: int = 200) -> Reply:
    root = Element(name)
    _fill(root, content)
    return Reply(status, tostring(root), {"Content-Type": "text/xml"})


def _fill(element: Element, content: Any) -> None:
    if isinstance(content, dict):
        for name, part in content.items():
            _fill(SubElement(element, name), part)
    elif isinstance(content, list):
        for item in content:
            _fill(SubElement(element, "member"), item)
    else:
        element.text = content
