"""The protocols that only EKS and EC2 speak."""

import json
import re
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import parse_qsl
from xml.etree.ElementTree import Element, SubElement, tostring

from botocore.model import ListShape, OperationModel, Shape, StructureShape

from moorage.sim.aws.protocols import AwsJson, Query, scalar_from_form, xml
from moorage.sim.aws.shapes import service_model
from moorage.sim.wire import Json, Refusal, Reply, Request


@dataclass(frozen=True)
class RestJson(AwsJson):
    """The method and path name the operation, and the path and query hold some parameters."""

    service: str

    def operation_name(self, request: Request) -> str:
        return self._route(request)[0]

    def parse(self, shape: Shape | None, request: Request) -> Any:
        params = super().parse(shape, request)
        if not (isinstance(shape, StructureShape) and isinstance(params, dict)):
            return params
        labels = self._route(request)[1]
        for name, member in shape.members.items():
            if member.serialization.get("location") == "uri":
                params[name] = labels[_wire_name(name, member)]
            elif values := request.query.get(name):
                many = isinstance(member, ListShape)
                params[name] = values if many else scalar_from_form(member, values[0])
        return params

    def refusal(self, error: Refusal) -> Reply:
        headers = {"x-amzn-ErrorType": error.code or ""}
        return Reply.json({"message": error.message}, error.status, headers)

    def _route(self, request: Request) -> tuple[str, Json]:
        for name, pattern in _routes(self.service):
            if found := pattern.fullmatch(f"{request.method} {request.path}"):
                return name, found.groupdict()
        return f"{request.method} {request.path}", {}


@cache
def _routes(service: str) -> list[tuple[str, re.Pattern[str]]]:
    def label(found: re.Match[str]) -> str:
        return f"(?P<{found[1]}>{'.+' if found[1].endswith('Arn') else '[^/]+'})"

    model = service_model(service)
    routes = {name: model.operation_model(name).http for name in model.operation_names}
    # An ARN may hold slashes, so a route that ends in one would also match a longer route's path.
    longest_first = sorted(routes.items(), key=lambda route: -route[1]["requestUri"].count("/"))
    return [
        (name, re.compile(re.sub(r"\{(\w+)\}", label, "{method} {requestUri}".format(**http))))
        for name, http in longest_first
    ]


class Ec2Query(Query):
    """Fields travel under other names than the model's, and lists have no `member`."""

    def parse(self, shape: Shape | None, request: Request) -> Any:
        return _read(shape, dict(parse_qsl(request.body.decode())), "") or {}

    def reply(self, operation: OperationModel, result: Json) -> Reply:
        root = Element(f"{operation.name}Response")
        _write(root, operation.output_shape, result)
        return Reply(200, tostring(root), {"Content-Type": "text/xml"})

    def refusal(self, error: Refusal) -> Reply:
        details = {"Code": error.code, "Message": error.message}
        return xml("Response", {"Errors": {"Error": details}}, error.status)


def _wire_name(name: str, member: Shape) -> str:
    return str(member.serialization.get("name", name))


def _read(shape: Shape | None, form: dict[str, str], key: str) -> Any:
    if key and not any(each == key or each.startswith(f"{key}.") for each in form):
        return None
    if isinstance(shape, StructureShape):
        fields = {}
        for name, member in shape.members.items():
            wire = _wire_name(name, member)
            fields[name] = _read(member, form, f"{key}.{wire[0].upper()}{wire[1:]}".lstrip("."))
        return {name: value for name, value in fields.items() if value is not None}
    if isinstance(shape, ListShape):
        items: list[Any] = []
        while (item := _read(shape.member, form, f"{key}.{len(items) + 1}")) is not None:
            items.append(item)
        return items
    return scalar_from_form(shape, form.get(key))


def _write(element: Element, shape: Shape | None, value: Any) -> None:
    if isinstance(shape, StructureShape):
        for name, member in shape.members.items():
            if value.get(name) is not None:
                _write(SubElement(element, _wire_name(name, member)), member, value[name])
    elif isinstance(shape, ListShape):
        for item in value:
            _write(SubElement(element, "item"), shape.member, item)
    else:
        element.text = value if isinstance(value, str) else json.dumps(value)
