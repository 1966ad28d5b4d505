from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.decisions.preemption import Victim, harm, victims

QUOTAS = ("regional", "global")
amounts = st.dictionaries(st.sampled_from(QUOTAS), st.integers(0, 8))
lenders = st.lists(
    st.builds(
        Victim,
        id=st.uuids().map(str),
        priority=st.integers(-2, 6),
        since=st.integers(0, 3),
        spare=st.integers(0, 4),
        each=st.dictionaries(st.sampled_from(QUOTAS), st.integers(1, 4)),
    ),
    max_size=6,
)


def fits(needs, free, taken):
    return all(
        free[quota] + sum(nodes * lender.each.get(quota, 0) for lender, nodes in taken) >= need
        for quota, need in needs.items()
        if quota in free
    )


@settings(max_examples=400)
@given(amounts, amounts, lenders)
def test_no_victim_and_no_node_could_have_been_spared(needs, free, everyone):
    chosen = victims(needs, free, 5, everyone)

    lower = [(lender, lender.spare) for lender in everyone if lender.priority < 5]
    assert (chosen is not None) == fits(needs, free, lower)
    if not chosen:
        return
    assert fits(needs, free, chosen)
    assert all(lender.priority < 5 and 0 < nodes <= lender.spare for lender, nodes in chosen)
    whole = [(lender, lender.spare) for lender, _ in chosen]
    fewer = [list(some) for size in range(len(whole)) for some in combinations(whole, size)]
    assert not any(fits(needs, free, some) for some in fewer)
    for spared, _ in chosen:
        assert not fits(needs, free, [(each, n - (each is spared)) for each, n in chosen])
    top = chosen[0][0].priority
    assert not fits(needs, free, [(each, n) for each, n in lower if each.priority < top])


def lender(name, priority=0, since=0):
    return Victim(name, priority, since, spare=4, each={"q": 1})


def test_of_equals_the_longest_running_is_spared():
    old, young = lender("old", since=1), lender("young", since=2)

    assert victims({"q": 4}, {"q": 0}, 1, [young, old]) == [(young, 4)]


def test_candidates_are_ranked_by_the_schedulers_tie_breaks():
    best_first = [
        [],
        [lender("a", -5), lender("b", -5)],
        [lender("a", 1, since=9)],
        [lender("a", 1, since=2)],
        [lender("a", 1), lender("b", -9)],
        [lender("a", 1), lender("b", 0)],
    ]
    harms = [harm([(each, 4) for each in chosen]) for chosen in best_first]

    assert harms == sorted(set(harms))
