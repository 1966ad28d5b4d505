import json

import pytest

from moorage.stackfile.importers import convert
from moorage.stackfile.loader import load
from moorage.stackfile.problems import InvalidStack
from tests.spec.samples import (
    ACK,
    DEPLOYMENT_MANAGER,
    FOREIGN,
    OPERATOR,
    ROOT,
    STACKS,
    documents,
    dumped,
    find,
    walk,
)

REPORTED = sorted(ROOT.parent.glob("shared/inputs/*.yaml"))


@pytest.mark.parametrize("path", FOREIGN + REPORTED, ids=lambda path: path.name)
def test_the_import_is_the_same_stack_as_the_original(save, path):
    converted = convert([path])
    assert load([save(converted.text.encode())]).stack == load([path]).stack
    assert converted.handover is None


@pytest.mark.parametrize("path", FOREIGN, ids=lambda path: path.name)
def test_a_field_added_anywhere_is_carried_or_named(save, path):
    for place, node in walk(documents(path)):
        # A list's wrapper and an object's metadata say nothing about the cloud.
        if not isinstance(node, dict) or "items" in node or "metadata" in place:
            continue
        changed = documents(path)
        find(changed, place)["novelty"] = "x"
        try:
            loaded = load([save(dumped(changed).encode())])
            said = json.dumps(loaded.document) + "".join(map(str, loaded.warnings))
        except InvalidStack as error:
            said = str(error)
        assert "novelty" in said.lower() or f"{place[-1]}: not carried over" in said, place


def test_retired_gpus_get_a_comment_with_a_substitute(save):
    text = DEPLOYMENT_MANAGER.read_text().replace("tesla-t4", "tesla-k80")
    assert "retired nvidia-tesla-k80; try nvidia-l4\n  vision-gpus:\n" in convert([save(text)]).text


@pytest.mark.parametrize(
    ("path", "lets_go"),
    [
        (DEPLOYMENT_MANAGER, "--delete-policy=ABANDON"),
        (OPERATOR, '{"metadata":{"finalizers":null}}'),
        (ACK, "deletion-policy=retain"),
    ],
)
def test_adopting_marks_everything_and_lets_go_before_any_delete(save, path, lets_go):
    converted = convert([path], adopt=True)
    assert all(each.adopt for each in load([save(converted.text)]).stack.resources.values())
    assert lets_go in converted.handover
    assert lets_go not in converted.handover.partition("kubectl delete")[2]


def test_a_stack_file_needs_no_importing():
    with pytest.raises(InvalidStack, match="needs no importing"):
        convert([STACKS[0]])
