"""Files that `kubectl apply` accepts are valid, and mean the same. No cluster is needed."""

import json

import pytest

from moorage.activities.providers.kubernetes.manifest.logs import plain_tail
from moorage.activities.support.secrets import Secrets
from moorage.model.graph import Route
from moorage.model.references import resolve
from moorage.model.report import Report
from moorage.model.state import DesiredStack, Record, StackState
from moorage.runtime.client.connection import data_converter
from moorage.stackfile import bounds
from moorage.stackfile.kinds.pod_lists import without_repeats
from moorage.stackfile.loader import load
from moorage.stackfile.problems import InvalidStack
from moorage.stackfile.validation import parse
from tests.kubernetes.samples import large_objects, nested, noise, settings, thing
from tests.support.kubernetes import deployment

STACK = """\
name: t
variables: {size: 3}
resources:
  trainer: {kind: gcp.address}
  app:
    kind: kubernetes.manifest
    cluster: {context: test}
    files: app.yaml
"""


@pytest.fixture
def read(tmp_path):
    def read(*documents, more=""):
        texts = [each if isinstance(each, str) else json.dumps(each) for each in documents]
        (tmp_path / "app.yaml").write_text("\n---\n".join(texts))
        (tmp_path / "stack.yaml").write_text(f"{STACK}    {more}\n")
        loaded = load([tmp_path / "stack.yaml"])
        assert parse(loaded.document)[0] == loaded.stack
        return loaded

    return read


def objects_of(loaded):
    return loaded.document["resources"]["app"]["objects"]


def test_lists_of_any_kind_are_unpacked(read):
    bare = {"metadata": {"name": "bare"}}
    maps = {"apiVersion": "v1", "kind": "ConfigMapList", "items": [settings(), bare]}
    custom = thing("AllowList", "own", "test.example/v1", items=["a"])
    empty = {"apiVersion": "v1", "kind": "SecretList", "items": None}
    inline = {"kind": "List", "items": [thing("Secret", "inline")]}
    loaded = read(
        {"kind": "List", "items": [maps]}, custom, empty, more=f"objects: {json.dumps(inline)}"
    )
    assert objects_of(loaded) == [*inline["items"], settings(), thing("ConfigMap", "bare"), custom]


def test_the_last_of_a_repeated_key_counts_with_a_warning(read):
    loaded = read(
        "apiVersion: v1\nkind: ConfigMap\ndata: {a: b}\nmetadata: {name: m}\ndata: {c: d}"
    )
    assert objects_of(loaded)[0]["data"] == {"c": "d"}
    (warning,) = loaded.warnings
    assert "app.yaml:5: data: this key is given twice, so line 3 is ignored" in str(warning)


def test_a_repeated_object_is_a_warning(read):
    (warning,) = read(settings(a="1"), settings(a="2")).warnings
    assert (warning.line, "the last counts" in warning.message) == (3, True)


async def test_the_deepest_object_passes_through_temporal(read):
    def deep(levels):
        return thing("Model", "m", "test.example/v1", spec=nested(levels))

    most = bounds.DEPTH - len(("resources", "app", "objects", 0, "spec"))
    state = StackState(
        record=Record(stack="t"),
        route=Route(queue="moorage", heartbeat=5),
        report=Report(stack="t"),
        desired_stack=DesiredStack(document=read(deep(most)).document),
    )
    payloads = await data_converter().encode([state])
    assert await data_converter().decode(payloads, [StackState]) == [state]
    with pytest.raises(InvalidStack, match="limit of 120 levels"):
        read(deep(most + 1))


def with_container(**fields):
    body = deployment()
    body["spec"]["template"]["spec"]["containers"][0] |= fields
    return body


def env(*pairs):
    return {"env": [dict(zip(("name", "value"), p.split("="), strict=True)) for p in pairs]}


PORT = {"containerPort": 80}


@pytest.mark.parametrize(
    ("written", "applied"),
    [
        (env("A=1", "B=2", "A=$(B)"), env("B=2", "A=$(B)")),
        (env("A=1", "B=$(A)", "A=1"), env("A=1", "B=$(A)")),
        ({"ports": [PORT, PORT | {"name": "web"}]}, {"ports": [PORT | {"name": "web"}]}),
    ],
)
def test_a_repeated_entry_is_folded_with_a_warning(read, written, applied):
    assert without_repeats(with_container(**written))[0] == with_container(**applied)
    (warning,) = read(with_container(**written)).warnings
    assert "is listed twice" in warning.message


@pytest.mark.parametrize(
    "written",
    [
        env("A=1", "A=$(A):2"),
        env("A=1", "B=$(A)", "A=2"),
        {"ports": [PORT | {"name": "web"}, PORT | {"name": "metrics"}]},
    ],
)
def test_repeated_entries_that_both_count_are_refused(read, written):
    with pytest.raises(InvalidStack, match=r"app\.yaml:1: .*both entries count"):
        read(with_container(**written))


@pytest.mark.parametrize(
    "body",
    [
        with_container(ports=[PORT, PORT | {"protocol": "UDP"}]),
        with_container(env="A", ports=[None]),
        with_container(**env("A=1", "A=2")) | {"apiVersion": "test.example/v1"},
    ],
)
def test_other_lists_are_left_alone(body):
    assert without_repeats(body) == (body, [])


@pytest.mark.parametrize(
    ("text", "substitute", "applied", "warned"),
    [
        ("${optim.lr} ${var.size} ${HOME}", "", "${optim.lr} 3 ${HOME}", None),
        ("$${trainer.name}", "", "${trainer.name}", None),
        ("${trainer.steps}", "", "${trainer.steps}", "applied as written"),
        ("${traner.name}", "", "${traner.name}", "did you mean `trainer`?"),
        ("${trainer.name} ${optim.lr}", "", "ip ${optim.lr}", "is replaced by an output"),
        ("$${HOME}", "", "${HOME}", "is applied as `${`"),
        ("${trainer.name} $${HOME}", "true", "ip ${HOME}", None),
        ("${trainer.name} $${a} ${var.x} ${secret.A}", "false", None, None),
    ],
)
def test_text_for_the_pod_is_never_rewritten_in_silence(read, text, substitute, applied, warned):
    loaded = read(settings(a=text), more=f"substitute: {substitute}")
    sent = Secrets({}).reveal(resolve(objects_of(loaded), {"trainer": {"name": "ip"}}))
    assert sent == [settings(a=applied or text)]
    assert [warned in str(each) for each in loaded.warnings] == ([True] if warned else [])


def test_with_substitute_a_reference_to_nothing_is_an_error(read):
    with pytest.raises(InvalidStack, match="no resource has the key `optim`"):
        read(settings(a="${optim.lr}"), more="substitute: true")


async def test_the_largest_stack_is_no_larger_in_a_payload_than_a_plain_one(read):
    document = read(*large_objects(1)).document
    assert len(json.dumps(document)) > 0.9 * bounds.LARGE_BYTES
    large, plain = await data_converter().encode([document, noise(1, bounds.DOCUMENT_BYTES)])
    assert 0.9 * bounds.LARGE_PACKED_BYTES < large.ByteSize() < plain.ByteSize()


@pytest.mark.parametrize(
    ("objects", "limit"),
    [
        (lambda: [settings(a="x" * bounds.LARGE_BYTES)], "the limit is 4,000,000"),
        (lambda: [settings(a=noise(1, bounds.DOCUMENT_BYTES))], "compresses to .* is 500,000"),
        (lambda: [thing("Secret", f"{n:0100}") for n in range(5001)], "objects; .* is 5,000"),
    ],
)
def test_each_limit_on_a_large_stack_is_stated(objects, limit):
    app = {"kind": "kubernetes.manifest", "cluster": {"context": "test"}, "objects": objects()}
    with pytest.raises(InvalidStack, match=limit):
        parse({"name": "t", "resources": {"app": app}})


def test_a_log_is_cut_to_a_few_whole_plain_lines():
    log = "early\n" * 50 + "x" * 900 + "\n\n1%\r2%\n\x1b[31mError:\x1b[0m no\x07driver\n"
    assert plain_tail(log) == [
        *["early"] * 6,
        *("(a line of 900 characters)", "1%", "2%", "Error: no driver"),
    ]
    assert plain_tail(("y" * 400 + "\n") * 10) == ["y" * 400] * 3
