"""Kubernetes objects, and readings of what a run made of them."""

import base64
import random

from tests.support.world import explain


def thing(kind, name, api="v1", **fields):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, **fields}


def settings(**data):
    return thing("ConfigMap", "settings", data=data)


def nested(levels):
    return {"a": nested(levels - 1)} if levels else "end"


def noise(seed, length):
    """Text that barely compresses."""
    return base64.b64encode(random.Random(seed).randbytes(length)).decode()[:length]


def large_objects(version):
    """Close to the limits on size, plain and compressed, with a CRD as deep as any operator's."""
    field = {"type": "string", "description": f"What this is for in version {version}. " * 30}
    schema = {"type": "object", "properties": {f"field{n}": field for n in range(900)}}
    for _ in range(48):
        schema = {"type": "object", "properties": {"inner": schema}}
    served = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": "Large", "plural": "larges"}
    spec = {"group": "test.example", "scope": "Namespaced", "names": names, "versions": [served]}
    api = "apiextensions.k8s.io/v1"
    objects = [thing("CustomResourceDefinition", "larges.test.example", api, spec=spec)]
    for n in range(3):
        data = {"noise": noise(f"{version} {n}", 205_000), "text": f"line {version} " * 100_000}
        objects.append(thing("ConfigMap", f"large-{n}", data=data))
    return objects


def changes(plan):
    return {c.field: (c.before, c.after, c.effect) for step in plan.steps for c in step.changes}


def error_of(report):
    assert report.outcome != "ready"
    error = report.resources["app"].error
    assert error, explain(report)
    return error
