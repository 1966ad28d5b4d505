"""What version 0.1 stored in the cloud or printed, against what this version does.

0.1.json was written by commit 91650e6, from `observe` below. It must never be edited.
"""

import json
import re
from pathlib import Path

import pytest

from moorage.sim import Scenario, Simulator
from tests.support.eks import eks_cluster, node_group
from tests.support.homes import Home
from tests.support.stacks import ZONES, endpoint, every_kind, out, pool

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("golden")]

RELEASED = Path(__file__).with_name("0.1.json")
CHANGING = {"started", "finished", "seconds", "stamp", "expires"}
TIME_OR_ID = re.compile(r"\d{10}|(?<![0-9a-f])[0-9a-f]{6}(?![0-9a-z])")
BY_CHANCE = re.compile(r"-[0-9a-f]{8}-x'|after [\d.]+s|(?<=^198\.18\.0\.)\d+")
"""A stockout's instance name and wait, and an IP address, which follows the order of creates."""


def document(**pool_fields):
    whole = every_kind("gold")
    reserved = {"gpu": "nvidia-l4", "zones": ZONES[:2], "capacity": ["spot", "on-demand"]}
    whole["resources"] |= {
        "gpus": pool(candidates=[reserved], **pool_fields),
        "chat": endpoint(types=["ml.g5.xlarge", "ml.g6.xlarge"]),
        "eks": eks_cluster(),
        "group": node_group(cluster="eks", protect=True),
    }
    return whole | {"ttl": "8h"}


def steady(value):
    """The value without times and random ids."""
    if isinstance(value, dict):
        return {k: type(v).__name__ if k in CHANGING else steady(v) for k, v in value.items()}
    return [steady(item) for item in value] if isinstance(value, list) else value


def labels_of(resource):
    text = json.dumps(resource.body, default=str)
    found = re.findall(r'"(moorage-[\w-]+)"(?::|, "Value":) "([^"]*)"', text)
    found += [("description", note) for note in re.findall(r"\[moorage [^\]]*\]", text)]
    return sorted(f"{name}={TIME_OR_ID.sub('X', value)}" for name, value in set(found))


def observe(folder, **environ):
    with (
        Simulator(Scenario.quick(stock=out(ZONES[0]))) as sim,
        Home(folder, sim, **environ) as home,
    ):
        first_plan = home.give("plan", document())
        report = home.give("up", document())
        made = {f"{each.kind} {each.name}": labels_of(each) for each in sim.ledger.live()}
        edited = document(nodes=2, labels={"team": "a"})
        del edited["resources"]["ingress"]
        edit_plan = home.give("plan", edited)
        del edit_plan["digest"]  # It covers the random id of what is deleted.
        replacement = home.give("plan", document(), "--replace", "gpus")
    plans = {"first": first_plan, "edit": edit_plan, "replacement": replacement}
    return steady({"cloud": made, "report": report, "plans": plans})


def as_far_as(released, now):
    """A later version may add keys, and may word its messages differently."""
    if isinstance(released, dict) and isinstance(now, dict):
        prose = {"note", "reason"}
        return {
            key: value if key in prose and key in now else as_far_as(value, now.get(key, "absent"))
            for key, value in released.items()
        }
    if isinstance(released, list) and isinstance(now, list) and len(released) == len(now):
        return list(map(as_far_as, released, now))
    if isinstance(released, str) and isinstance(now, str):
        is_same = BY_CHANCE.sub("", released) == BY_CHANCE.sub("", now)
        return released if is_same else now
    return now


@pytest.fixture(scope="module")
def now(tmp_path_factory):
    return observe(tmp_path_factory.mktemp("golden"))


@pytest.fixture(scope="module")
def released():
    return json.loads(RELEASED.read_text())


def test_default_names_and_ownership_labels_are_unchanged(released, now):
    assert now["cloud"] == released["cloud"]


def test_the_report_has_every_released_key_and_value(released, now):
    """A stack with a pool has gained the timer `keep`."""
    expected = released["report"] | {"timers": ["keep", *released["report"]["timers"]]}
    assert as_far_as(expected, now["report"]) == expected


@pytest.mark.parametrize("name", ["first", "edit", "replacement"])
def test_a_plan_has_every_released_key_and_value_and_the_same_digest(released, now, name):
    assert as_far_as(released["plans"][name], now["plans"][name]) == released["plans"][name]
