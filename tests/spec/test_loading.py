import json
import subprocess
import sys

import pytest

from moorage.stackfile.graph import needs, order
from moorage.stackfile.loader import load
from moorage.stackfile.problems import InvalidStack, Problem
from moorage.stackfile.validation import parse
from tests.spec.samples import FOREIGN, ROOT, STACKS

POOL = "{kind: gke.node_pool, cluster: {name: c, location: us-east4}, candidates: {gpu: L4}"


def stack(*resources, head=""):
    """The first resource is on line 4."""
    return f"name: s\n{head}\nresources:\n" + "".join(f"  {line}\n" for line in resources)


@pytest.mark.parametrize("path", STACKS + FOREIGN, ids=lambda path: path.name)
def test_the_document_gives_the_same_stack_again(path):
    loaded = load([path])
    assert parse(json.loads(json.dumps(loaded.document)))[0] == loaded.stack


def test_loading_needs_no_sdk():
    code = "import sys, moorage.stackfile.loader; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"botocore", "google.auth", "temporalio"} & set(modules)


def test_every_fault_is_reported_at_once(faults):
    assert faults("""\
        name: s
        watch: 10
        resources:
          main: {kind: gke.cluster, locatons: us-east4, channel: regulr}
          other: {kind: gke.nodepool}
          gpus:
            kind: gke.node_pool
            cluster: {name: c}
            nodes: 1
            nodes: 2
            service_account: ${main.endpiont}
            after: mian
            candidates: [{gpu: L4, count: true, capacity: [spott, {reservaton: r}]}]
    """) == [
        "2: watch.every: `10` has no unit; write 10s, 10m or 10h",
        "4: resources.main.channel: `regulr` is not allowed here; did you mean `regular`?",
        "4: resources.main.locatons: unknown field; did you mean `locations`?",
        "5: resources.other.kind: `gke.nodepool` is not a known kind; "
        "did you mean `gke.node_pool`?",
        "8: resources.gpus.cluster.location: this field is required; add `location:` with a value",
        "10: resources.gpus.nodes: this key is given twice, first on line 9; remove or rename one",
        "11: resources.gpus.service_account: `main` is a gke.cluster, which has no output "
        "`endpiont`; did you mean `endpoint`?",
        "12: resources.gpus.after[0]: no resource has the key `mian`; did you mean `main`?",
        "13: resources.gpus.candidates[0].count: expected a whole number, not `true`",
        "13: resources.gpus.candidates[0].capacity[0]: `spott` is not allowed here; "
        "did you mean `spot`?",
        "13: resources.gpus.candidates[0].capacity[1].reservaton: unknown field; "
        "did you mean `reservation`?",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name: My_Stack\nresources: {}", "try `my-stack`"),
        (stack("Big: {kind: gcp.address}"), "try `big`"),
        (stack("var: {kind: gcp.address}"), "is reserved"),
        (stack("a: {kind: gcp.address, adopt: true}"), "needs the exact name"),
        (stack("a: {kind: gcp.address, timeout: -5m}"), "is not a duration"),
        (stack("a: {kind: gcp.address, timeout: .inf}"), "is not a duration"),
        (stack("a: {kind: gcp.address, timeout: 400d}"), "between 0 and 366d"),
        (stack("a: {kind: gcp.address, description: '${b.name}'}"), "no resource has the key `b`"),
        (stack("a: {kind: gcp.address, after: b}", "b: {kind: gcp.address, after: a}"), "a needs"),
        (stack("a: {kind: gcp.address, name: x}", "b: {kind: gcp.address, name: x}"), "is also"),
        (stack("a: {kind: gcp.address}", "b: {kind: sagemaker.scaling, endpoint: a, max: 2}"),
         "`a` is a gcp.address, not a sagemaker.endpoint"),
        (stack(f"a: {POOL}, nodes: 3}}", head="limits: {gpus: 2}"), "at least 3 GPUs"),
        (stack("a: {kind: gcp.address}", head="project: ${a.name}"), "only a resource can refer"),
        (stack("a: {kind: gcp.address}", head="account: 1234"), "not an AWS account id"),
        (stack("a: {kind: gcp.address}") + "---\nname: t", "a second document"),
        (stack(f"a: {POOL}, nodes: '${{var.n}}'}}"), "no variable is named `n`"),
        (stack(f"a: {POOL}, nodes: '${{var.n}}'}}", head="variables: {n: }"), "--var n=VALUE"),
    ],
)  # fmt: skip
def test_a_slip_gets_one_message_that_names_it(faults, text, expected):
    (only,) = faults(text)
    assert expected in only


def test_one_name_may_be_used_in_two_places(loaded):
    text = stack("a: {kind: gcp.address, name: x}", "b: {kind: gcp.address, name: x, project: p}")
    assert len(loaded(text).stack.resources) == 2


def test_variables_keep_their_type_and_other_dollars_stay(loaded):
    text = """\
        name: s
        variables: {size: 2, version: 1.30, zones: [a]}
        resources:
          a:
            kind: gcp.address
            description: ${var.version} ${HOME} $${var.size} x${var.size}
            api: {n: "${var.size}", zones: "${var.zones}"}
    """
    assert loaded(text, variables={"size": "4", "zones": "[b, c]"}).document["resources"]["a"] == {
        "kind": "gcp.address",
        "description": "1.30 ${HOME} $${var.size} x4",
        "api": {"n": 4, "zones": ["b", "c"]},
    }


def test_an_unknown_var_option_is_refused(faults):
    text = stack("a: {kind: gcp.address}", head="variables: {size: 1}")
    assert "did you mean `size`?" in faults(text, variables={"sise": "2"})[0]


def test_the_name_option_wins(loaded):
    assert loaded(stack("a: {kind: gcp.address}"), name="other").stack.name == "other"


def test_durations_are_written_with_a_unit(loaded):
    document = loaded(stack("a: {kind: gcp.address}", head="watch: 5m\nttl: 1h0.5s")).document
    assert (document["watch"], document["ttl"]) == ({"every": "300s"}, "3600.5s")


def test_a_further_check_is_located(loaded, faults):
    text = stack("a:", "  kind: gcp.address", "  api:", "    x: 1")
    assert faults(text, check=lambda _: [Problem(("api", "x"), "no")]) == [
        "7: resources.a.api.x: no"
    ]
    warned = loaded(text, check=lambda _: [Problem(("api",), "hm", severity="warning")])
    assert [warning.line for warning in warned.warnings] == [6]
    assert warned.locate(("resources", "a", "region")).line == 4


def test_order_follows_parents_and_references():
    inference = load([ROOT / "examples/gpu-pool.yaml"]).stack
    assert order(inference) == ["nodes", "main", "gpus"]
    assert [needs(each) for each in inference.resources.values()] == [[], ["nodes"], ["main"]]


@pytest.mark.parametrize("document", [None, [], "stack.yaml", 3])
def test_a_workflow_input_must_be_a_mapping(document):
    with pytest.raises(InvalidStack, match="a stack is a mapping"):
        parse(document)


def test_json_input_has_variables_but_a_fraction_is_never_text():
    address = {"kind": "gcp.address", "description": "${var.d}"}
    document = {"name": "s", "variables": {"d": 8080}, "resources": {"a": address}}
    assert parse(document)[0].resources["a"].description == "8080"
    with pytest.raises(InvalidStack, match="put it in quotes"):
        parse(document | {"variables": {"d": 1.30}})
