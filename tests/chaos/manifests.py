"""Seeded stack files of Kubernetes manifests, and edits to them."""

from copy import deepcopy

from tests.support import stacks
from tests.support.kubernetes import deployment

KIND = "kubernetes.manifest"
BROKEN = "broken:1"
"""An image whose containers crash, so that its rollout fails."""


def random_file(dice, name):
    serving = [deployment("web", replicas=dice.randint(1, 2)), _config("settings")]
    resources = {"serve": _manifest(name, serving)}
    if dice.random() < 0.6:
        resources["train"] = _manifest(name, [_config("weights")])
    document = stacks.stack(name, **resources)
    if dice.random() < 0.2:
        _break(dice, document["resources"])
    return document


def edited(dice, document, same_regions=False):
    document = deepcopy(document)
    resources = document["resources"]
    for spec in resources.values():
        spec["objects"] = [body for body in spec["objects"] if not is_broken(body)]
    dice.choice([_rename, _rename, _move, _move, _drop, _resize])(dice, resources)
    if dice.random() < 0.4:
        _break(dice, resources)
    return document


def objects(document):
    """The key of the manifest that lists each object, and its body, by kind and name."""
    return {
        (body["kind"], body["metadata"]["name"]): (key, body)
        for key, spec in document["resources"].items()
        for body in spec.get("objects", [])
    }


def image(body):
    return body["spec"]["template"]["spec"]["containers"][0]["image"] if "spec" in body else None


def is_broken(body):
    return image(body) == BROKEN


def broken_keys(document):
    return {key for key, body in objects(document).values() if is_broken(body)}


def features(documents):
    first, last = objects(documents[0]), objects(documents[-1])
    moved = any(last[each][0] != first[each][0] for each in first.keys() & last)
    renamed = "serve" not in documents[-1]["resources"]
    found = {
        "manifests": True,
        "failing rollout": any(map(broken_keys, documents)),
        "renamed key": renamed,
        "moved object": moved and not renamed,
    }
    return {feature for feature, present in found.items() if present}


def _manifest(name, listed):
    return {"kind": KIND, "cluster": {"context": "test"}, "namespace": name, "objects": listed}


def _config(name):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": "1"}}


def _break(dice, resources):
    dice.choice(list(resources.values()))["objects"].append(deployment("canary", BROKEN))


def _rename(dice, resources):
    resources["online"] = resources.pop("serve")


def _move(dice, resources):
    serve = resources["serve"]
    train = resources.setdefault("train", serve | {"objects": []})
    train["objects"].append(serve["objects"].pop(dice.randrange(2)))


def _drop(dice, resources):
    if dice.random() < 0.5 or not resources.pop("train", None):
        resources["serve"]["objects"].pop(dice.randrange(2))


def _resize(dice, resources):
    web = resources["serve"]["objects"]
    web[0] = deployment("web", "chat:2", replicas=3 - web[0]["spec"]["replicas"])
