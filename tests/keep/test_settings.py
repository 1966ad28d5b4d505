"""`keep` as people write it."""

import pytest

from moorage.model.graph import KeepPolicy
from moorage.stackfile.loader import load
from moorage.stackfile.problems import InvalidStack
from moorage.stackfile.validation import document_of, parse

FILE = """
name: t
resources:
  gpus:
    kind: gke.node_pool
    cluster: {name: shared, location: us-central1-a}
    candidates: [{gpu: l4, capacity: [spot, on-demand]}]
    %s
"""


@pytest.fixture
def read(tmp_path):
    def read(*lines):
        file = tmp_path / "stack.yaml"
        file.write_text(FILE % "\n    ".join(lines))
        return load([file]).stack

    return read


@pytest.mark.parametrize(
    ("written", "policy"),
    [
        ("", {}),
        ("keep:", {}),
        ("keep: {heal: false}", {"heal": None}),
        ("keep: {heal: False}", {"heal": None}),
        ("keep: {heal: 0s}", {"heal": 0}),
        ("keep: {heal: 0}", {"heal": 0}),
        ("keep: {return: 2h, trial: 10m}", {"return_after": 7200, "trial": 600}),
        ("keep: {drain: false}", {"drain": False}),
    ],
)
def test_the_policy_is_the_same_in_the_file_and_in_a_runs_input(read, written, policy):
    stack = read(written)
    again, _ = parse(document_of(stack))

    for each in (stack, again):
        assert each.resources["gpus"].keep_policy() == KeepPolicy(**policy)


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        (["keep: {heal: 30}"], "keep.heal: `30` has no unit"),
        (["keep: {heal: true}"], "keep.heal: `true` is not a duration"),
        (["keep: {retrun: 2h}"], "did you mean `return`"),
        (["keep: {return: 2h}", "name: exact"], "keep.return: a pool with `name` cannot be moved"),
        (["keep: {return: 2h}", "autoscaling: {max: 4}"], "would empty an idle pool"),
    ],
)
def test_a_mistake_is_named_once(read, lines, problem):
    with pytest.raises(InvalidStack) as invalid:
        read(*lines)

    [found] = invalid.value.problems
    assert problem in str(found)
