"""Files as people save them, and the limits on them."""

import codecs
import io
import json

import pytest

from moorage.stackfile import bounds
from moorage.stackfile.loader import load
from moorage.stackfile.problems import InvalidStack
from tests.spec.samples import FOREIGN, OPERATOR, STACK, documents

SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-le"),
    "markers": lambda text: f"---\n{text}---\n".encode(),
}
HEAD = "name: s\nresources:\n"


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("path", [STACK, *FOREIGN], ids=lambda path: path.name)
def test_each_way_of_saving_gives_the_same_stack(save, path, way):
    assert load([save(SAVED[way](path.read_text()), path.name)]).stack == load([path]).stack


def test_json_with_tabs_and_escapes(loaded):
    (document,) = documents(STACK)
    document["resources"]["a"] = {"kind": "gcp.address", "description": "é 🚀 \\ud83d\\ude80"}
    text = json.dumps(document, indent="\t").encode()
    assert loaded(text).stack.resources["a"].description == "é 🚀 \\ud83d\\ude80"


def test_text_stays_as_typed_and_api_keeps_its_types(loaded):
    stack = loaded("""\
        name: s
        account: 012345678901
        resources:
          api:
            kind: gke.cluster
            locations: us-east4
            version: 1.30
            private_nodes: yes
            labels: {api: 8080, on: no, mode: 0755}
            api: {a: 1.30, b: no, c: "8080", d: [1, null], e: 2026-01-01}
    """).stack
    cluster = stack.resources["api"]
    assert (stack.account, cluster.version, cluster.private_nodes) == ("012345678901", "1.30", True)
    assert cluster.labels == {"api": "8080", "on": "no", "mode": "0755"}
    assert cluster.api == {"a": 1.3, "b": False, "c": "8080", "d": [1, None], "e": "2026-01-01"}


def test_anchors_merge_keys_and_empty_fields(loaded):
    resources = loaded("""\
        name: s
        x-base: &base {kind: gcp.address, region: us-east4, description: base}
        resources:
          a: *base
          b:
            description: own
            <<: *base
            after:
    """).stack.resources
    assert [(r.region, r.description) for r in resources.values()] == [
        ("us-east4", "base"),
        ("us-east4", "own"),
    ]


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (HEAD + "\ta: {kind: gcp.address}\n", 3, "tabs"),
        (HEAD + "  a:\n    kind: gcp.address\n\tname: x\n", 5, "tabs"),
        (HEAD + "  a: {kind: gcp.address, name: ${var.n}}\n", 3, "put a reference in quotes"),
        (HEAD + "  a:\n    kind: gcp.address\n    description: a: b\n", 5, "in quotes"),
        (HEAD + "  a:\n    kind: gcp.address\n   name: x\n", 5, "indentation"),
        (HEAD + "  a:\n\u00a0\u00a0\u00a0\u00a0kind: gcp.address\n", 4, "unusual space"),
        (HEAD + "  a: {kind: gcp.address, description: !Ref x}\n", 3, "the tag `!Ref`"),
        ("name:\u00a0s\nresources: {}\n", 1, "unusual space"),
        (HEAD + "  a: &a {after: *a}\n", 3, "no anchor"),
        (HEAD + "  a: \x1b[1m\n", 3, "control character `\\x1b`"),
        ((HEAD + "  # café\n").encode("cp1252"), 3, "save the file as UTF-8"),
    ],
)
def test_a_broken_file_gets_its_line_and_cause(faults, content, line, cause):
    assert any(f.startswith(f"{line}: ") and cause in f for f in faults(content))


def test_missing_and_empty_files(save, tmp_path):
    with pytest.raises(InvalidStack, match="nothing to read"):
        load([save("# soon\n")])
    with pytest.raises(InvalidStack, match=r"no such file.*did you mean .*stack\.yaml"):
        load([tmp_path / "stack.yml"])


def test_a_folder_and_standard_input(save, tmp_path, monkeypatch):
    for number, text in enumerate(OPERATOR.read_text().split("---\n")):
        save(text.encode(), f"{number}.yml")
    save("not yaml: [", "notes.txt")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(OPERATOR.read_bytes())))
    expected = load([OPERATOR], name="s").stack
    assert load([tmp_path], name="s").stack == load(["-"], name="s").stack == expected


@pytest.mark.parametrize("stem", ["Caf\u00e9 Models", "cafe\u0301_models"])
def test_an_import_is_named_after_its_file(save, stem):
    assert load([save(OPERATOR.read_bytes(), f"{stem}.yaml")]).stack.name == "cafe-models"


def addresses(count, fields=""):
    return HEAD + "".join(f"  a{n}: {{kind: gcp.address, {fields}}}\n" for n in range(count))


def test_the_most_resources_are_allowed(loaded):
    text = addresses(bounds.RESOURCES, f"description: {'x' * 1000}")
    assert len(loaded(text).stack.resources) == 500


ZONES = [f"us-east4-z{n}" for n in range(101)]
EXCESSES = {
    "8 MB": b"#" * (bounds.FILE_BYTES + 1),
    "120 levels": "[" * 100_000,
    "200,000 values": "a0: &a0 [x]\n"
    + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20)),
    "8,000,000 characters": f"variables: {{v: {'x' * 10**5}}}\nname: {'${var.v}' * 1000}",
    "limit of 500": addresses(501),
    "the limit is 750,000": addresses(8, f"description: {'x' * 10**5}"),
    "202 candidates": HEAD + "  a: {kind: gke.node_pool, cluster: {name: c, location: us-east4}, "
    f"candidates: {{zones: {ZONES}, capacity: [spot, on-demand]}}}}",
}


@pytest.mark.parametrize("limit", EXCESSES)
def test_each_limit_is_stated_when_it_is_passed(faults, limit):
    (only,) = faults(EXCESSES[limit])
    assert limit in only


@pytest.mark.parametrize("typed", ["no", "true", "8080", "1.30"])
@pytest.mark.parametrize(
    ("file", "quoted"), [("sagemaker-operator.yaml", '"32"'), ("ack.yaml", '"2048"')]
)
def test_an_imported_environment_value_stays_as_typed(save, file, quoted, typed):
    text = (OPERATOR.parent / file).read_text()

    def read(value):
        return load([save(text.replace(quoted, value).encode(), file)]).stack

    assert read(typed) == read(f"&value {typed}") == read(f'"{typed}"') != read(quoted)
