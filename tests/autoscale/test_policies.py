import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage.autoscale import Settings, decide, initial_state
from moorage.autoscale.windows import Windows


class Scaler:
    def __init__(self, ready, **settings):
        self.settings = Settings(**{"target": 10} | settings)
        self.state = initial_state(self.settings, now=0, ready=ready)

    def at(self, now, stable, panic, ready):
        answer, self.state = decide(
            self.settings, self.state, now=now, stable=stable, panic=panic, ready=ready
        )
        return answer


def a_thousand_clients(policy, target, most_ready, combine):
    """Each answer over twenty minutes. Replicas start two to a decision, up to `most_ready`."""
    scaler, windows, ready, answers = Scaler(3, policy=policy, target=target), Windows(), 3, []
    for now in range(2, 1200, 2):
        windows.add(scaler.settings, now, combine([1000 / ready] * ready))
        answers.append(scaler.at(now, windows.mean(now, 60), windows.mean(now, 6), ready))
        ready = min(ready + 2, answers[-1], most_ready)
    return answers


@pytest.mark.parametrize("policy", ["default", "knative"])
@pytest.mark.parametrize(("target", "most_ready"), [(1, 40), (80, 1000)])
def test_summed_load_never_falls_below_the_need_and_averaged_load_does(policy, target, most_ready):
    needed = math.ceil(1000 / target)

    assert min(a_thousand_clients(policy, target, most_ready, sum)) >= needed
    averaged = a_thousand_clients(policy, target, most_ready, lambda pods: sum(pods) / len(pods))
    assert min(averaged) < needed


@pytest.mark.parametrize("policy", ["default", "knative"])
def test_panic_that_ends_with_forty_replicas_ready_keeps_what_the_load_needs(policy):
    scaler = Scaler(40, policy=policy, target=1)
    assert scaler.at(2, 1000, 1000, 40) == 1000

    assert scaler.at(64, 1000, 79, 40) == 1000
    assert not scaler.state.panicking


def test_leaving_panic_is_a_cliff_for_knative_alone():
    answers = {}
    for policy in ("knative", "default"):
        scaler = Scaler(10, policy=policy, max_scale_down_rate=10)
        assert scaler.at(2, 1000, 1000, 10) == scaler.at(62, 10, 10, 10) == 100
        answers[policy] = scaler.at(64, 10, 10, 10)
        assert not scaler.state.panicking

    assert answers == {"knative": 1, "default": 100}


def test_knative_rises_on_the_short_window_only_in_panic():
    scaler = Scaler(5, policy="knative")

    assert scaler.at(61, 50, 90, 5) == 5
    assert scaler.at(62, 50, 91, 5) == 10
    assert Scaler(5).at(2, 50, 51, 5) == 6


def test_knative_starts_in_panic_and_its_limits_follow_ready_pods():
    scaler = Scaler(8, policy="knative", max_scale_up_rate=3)

    assert scaler.at(60, 0, 0, 8) == 8
    assert [scaler.at(now, 0, 0, ready) for now, ready in [(62, 8), (64, 8), (66, 4)]] == [4, 4, 2]
    assert scaler.at(68, 900, 900, 2) == 6


def test_knatives_delay_expires_when_it_is_exactly_that_old():
    scaler = Scaler(1, policy="knative", scale_down_delay=20, panic_threshold=100)

    assert [scaler.at(now, load, load, 1) for now, load in [(0, 50), (19, 0), (20, 0)]] == [5, 5, 0]


@pytest.mark.parametrize("policy", ["default", "knative"])
def test_activation_scale_lifts_any_load_past_the_up_limit(policy):
    scaler = Scaler(0, policy=policy, activation_scale=5, max_scale_up_rate=2)

    assert [scaler.at(2, 0, 0, 0), scaler.at(4, 1, 1, 0)] == [0, 5]


def test_hpa_has_a_tolerance_a_rate_and_a_memory():
    scaler = Scaler(10, policy="hpa")

    assert scaler.at(15, None, 109, 10) == 10
    assert scaler.at(30, None, 900, 10) == 20
    assert scaler.at(45, None, 150, 10) == 20
    assert [scaler.at(now, None, 10, 20) for now in (329, 345)] == [20, 1]


def test_the_default_steps_down_once_a_window_after_the_delay():
    scaler, ready, falls = Scaler(20), 20, {}
    for now in range(2, 1000, 2):
        if (answer := scaler.at(now, 30, 30, ready)) < ready:
            falls[now] = ready = answer

    assert falls == {300: 16, 360: 12, 420: 9, 480: 7, 540: 5, 600: 4, 660: 3}


@pytest.mark.parametrize(("timeout", "last"), [(None, 10), (900, 8)])
def test_replicas_that_never_start_hold_the_count_until_the_startup_timeout(timeout, last):
    scaler = Scaler(6, startup_timeout=timeout)
    scaler.at(0, 100, 100, 6)

    assert [scaler.at(now, 0, 0, 6) for now in (898, 900)] == [10, last]


def test_a_short_window_alone_can_raise_the_count_but_not_lower_it():
    scaler = Scaler(5)

    assert [scaler.at(1000, None, 0, 5), scaler.at(1002, None, 80, 5)] == [5, 8]


def test_failed_readings_are_unknown_and_not_zero():
    windows, settings = Windows(), Settings(target=1)
    means = []
    for now, load in enumerate([40, None, 20, None, None, None, 30]):
        windows.add(settings, now, load)
        means.append(windows.mean(now, 60))

    assert means == [40, None, 30, None, None, None, None]
    assert windows.mean(6, 2) == 30
    assert windows.mean(100, 60) is None


LOADS = st.none() | st.floats(0, 2000) | st.sampled_from([0, 0, 0, math.nan, -1])
STEPS = st.lists(
    st.tuples(st.sampled_from([2, 30, 61, 400]), LOADS, LOADS, st.none() | st.integers(0, 200)),
    min_size=10,
    max_size=25,
)
TUNINGS = st.fixed_dictionaries(
    {
        "max_scale_down_rate": st.sampled_from([1.1, 2, 10]),
        "max_scale_up_rate": st.sampled_from([2, 1000]),
        "scale_down_delay": st.sampled_from([0, 120]),
    }
)


@given(st.sampled_from(["default", "knative"]), TUNINGS, st.integers(0, 100), STEPS)
def test_no_fall_in_panic_or_on_missing_data_nor_faster_than_the_limit(policy, tuning, at, steps):
    scaler, now, fell_at = Scaler(at, policy=policy, **tuning), 0, -math.inf
    for pause, stable, panic, ready in steps:
        before, now = scaler.state, now + pause
        ready = before.wanted if ready is None else ready
        answer = scaler.at(now, stable, panic, ready)
        if answer is None:
            assert scaler.state == before
            continue
        assert answer <= max(before.wanted, max(ready, 1) * tuning["max_scale_up_rate"])
        if answer >= before.wanted:
            continue
        assert stable >= 0 and panic >= 0
        if policy == "knative":
            # Its delay can lapse in panic, and uncover the lower count that panic holds.
            assert not (before.panicking and scaler.state.panicking) or answer >= before.panic_peak
            assert answer >= math.floor(ready / tuning["max_scale_down_rate"])
            continue
        assert not scaler.state.panicking and ready >= before.wanted
        assert answer >= math.floor(before.wanted / tuning["max_scale_down_rate"])
        assert answer * 10 >= max(stable, panic) - 1e-6
        assert now - fell_at >= 60 and now - before.rose_at >= 60
        fell_at = now


def test_new_bounds_apply_at_once():
    state = replace(initial_state(Settings(target=10), now=0, ready=9), panicked_at=0)
    seen = {"now": 2, "stable": 50, "panic": 50, "ready": 9}

    assert decide(Settings(target=10, max_replicas=6), state, **seen)[0] == 6
    assert decide(Settings(target=10, min_replicas=12), state, **seen)[0] == 12
