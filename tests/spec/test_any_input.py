"""Whatever is read ends in a stack or in located errors."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.stackfile.importers import convert
from moorage.stackfile.loader import load
from moorage.stackfile.problems import InvalidStack
from moorage.stackfile.validation import parse
from tests.spec.samples import FOREIGN, STACKS, documents, dumped, find, walk

SAMPLES = {path: json.dumps(documents(path)) for path in STACKS + FOREIGN}
AWKWARD = [
    "",
    "1e3",
    "no",
    "010",
    "5m",
    "${var.size}",
    "${main.name}",
    "$${a.b}",
    "$(ref.vision.x)",
]
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
values = st.recursive(
    scalars | st.sampled_from(AWKWARD),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2)
    ),
    max_leaves=3,
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("any") / "input.yaml"


def ends_well(file, content, *, foreign):
    file.write_bytes(content)
    try:
        loaded = load([file])
    except InvalidStack as error:
        assert error.problems
        assert all(problem.file for problem in error.problems), error
        return
    assert parse(json.loads(json.dumps(loaded.document, allow_nan=False)))[0] == loaded.stack
    if foreign:
        file.write_bytes(convert([file]).text.encode())
        assert load([file]).stack == loaded.stack


@seeded
@given(st.sampled_from(list(SAMPLES)), st.randoms(), values, st.booleans())
def test_any_value_changed_or_removed(file, path, random, value, remove):
    changed = json.loads(SAMPLES[path])
    *above, last = random.choice([place for place, _ in walk(changed) if place])
    if remove:
        del find(changed, above)[last]
    else:
        find(changed, above)[last] = value
    ends_well(file, dumped(changed).encode(), foreign=path in FOREIGN)


@seeded
@given(
    st.sampled_from(list(SAMPLES)),
    st.randoms(),
    st.binary(max_size=3) | st.text("\n\t :-[]{}&*!|>'\"#?%<", max_size=4).map(str.encode),
)
def test_any_slip_of_the_keyboard(file, path, random, typed):
    content = path.read_bytes()
    start = random.randrange(len(content))
    slipped = content[:start] + typed + content[start + random.randrange(8) :]
    ends_well(file, slipped, foreign=path in FOREIGN)
