"""Reading a manifest from a stack file. No cluster is needed."""

import pytest

from moorage.stackfile.loader import load
from moorage.stackfile.problems import InvalidStack
from moorage.stackfile.validation import parse

STACK = """\
name: t
variables: {size: 3}
resources:
  app:
    kind: kubernetes.manifest
    cluster: {context: test}
    files: app
"""
OBJECTS = """\
apiVersion: v1
kind: Pod
metadata: {name: a}
spec: {priority: "${var.size}", volumes: [{secret: {defaultMode: 0644}}], hostname: "7"}
---
---
kind: List
items: [{apiVersion: v1, kind: Service, metadata: {name: a}}]
"""


@pytest.fixture
def loaded(tmp_path):
    def loaded(objects=OBJECTS, stack=STACK):
        (tmp_path / "app").mkdir()
        (tmp_path / "app" / "all.yaml").write_text(objects)
        (tmp_path / "stack.yaml").write_text(stack)
        return load([tmp_path / "stack.yaml"])

    return loaded


def test_files_beside_the_stack_become_part_of_the_runs_input(loaded):
    document = loaded().document
    app = document["resources"]["app"]
    assert "files" not in app
    assert [each["kind"] for each in app["objects"]] == ["Pod", "Service"]
    volumes = [{"secret": {"defaultMode": 0o644}}]
    assert app["objects"][0]["spec"] == {"priority": 3, "volumes": volumes, "hostname": "7"}
    assert parse(document)[0].resources["app"].objects == app["objects"]


@pytest.mark.parametrize(
    ("objects", "stack", "place", "words"),
    [
        (OBJECTS + "---\nkind: Pod\n", STACK, "all.yaml:10", "needs `apiVersion`"),
        (
            OBJECTS,
            STACK + STACK[STACK.index("  app") :].replace("app:", "b:"),
            "all.yaml:1",
            "also",
        ),
        ("- a\n", STACK, "all.yaml:1", "mapping"),
        (OBJECTS, STACK.replace("files: app", "files: ap"), "stack.yaml:7", "no file or folder"),
        (OBJECTS, STACK.replace("context:", "name:"), "stack.yaml:6", "`location` for GKE"),
        (OBJECTS.replace('"7"', '"${secret.A}"'), STACK, "all.yaml:4", "a secret cannot"),
    ],
)
def test_a_fault_is_shown_at_its_own_file_and_line(loaded, objects, stack, place, words):
    with pytest.raises(InvalidStack) as raised:
        loaded(objects, stack)
    first = str(raised.value.problems[0])
    assert place in first and words in first


def test_a_worker_refuses_a_path_in_its_input():
    app = {"kind": "kubernetes.manifest", "cluster": {"context": "test"}, "files": ["app.yaml"]}
    with pytest.raises(InvalidStack, match="a worker reads no files"):
        parse({"name": "t", "resources": {"app": app}})
