"""What holds in every placement, whatever the cloud answers and in whatever order."""

import math
from collections import deque

from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.decisions.placement import step
from moorage.model import placement as model
from tests.support.placement import (
    CONFLICT,
    DENIED,
    INTERNAL,
    NOT_OFFERED,
    QUOTA,
    STOCKOUT,
    TRANSIENT,
    created,
    delivered,
    failed,
    kept,
    listed,
    new_state,
    offering,
    refused,
    stalled,
)

MOST_EVENTS = 1000
OUTCOMES = [
    "delivered",
    "another install",
    "slow",
    "pending stockout",
    "pending quota",
    "stockout",
    "quota",
    "unexplained",
    "denied",
]


class Workflow:
    """It carries out commands as the workflow does, and keeps its own count of what exists."""

    def __init__(self, random):
        self.random, self.now, self.wake_at = random, 0, None
        self.offerings = [
            offering(zone, name=random.choice([zone, zone, "x"]), gpus=random.choice([2, 4, 8]))
            for zone in "abcd"[: random.randint(1, 4)]
        ]
        # A cloud that answers in few ways keeps up a shortage for long enough to show a loop.
        self.outcomes = [
            *random.sample(OUTCOMES, random.randint(0, 3)),
            random.choice(["quota", "stockout"]),
        ]
        self.is_steady = self._one_in(2)
        self.race, self.limit = random.randint(1, 3), random.choice([None, 4, 8, 12])
        self.answers = deque([model.Woke()])
        self.running, self.leftovers = {}, {}
        self.slow, self.short, self.resumed, self.awaiting_name = set(), set(), set(), set()
        self.has_borrowed = self.is_stopped = False
        earlier = [created(self.offerings[-1], "earlier")] if self._one_in(4) else []
        self.state = new_state(
            race=self.race,
            wait=random.choice([0, 2]),
            may_preempt=self._one_in(2),
            allowance=self.limit and model.Allowance(gpus=self.limit),
            resumable=[ref for ref in earlier if ref.gpus <= (self.limit or math.inf)],
        )

    def _one_in(self, times):
        return self.random.randrange(times) == 0

    def next_event(self):
        # An attempt may report while the answer to a command is on its way.
        if self.running and self._one_in(4):
            return self._news()
        if self.answers:
            return self.answers.popleft()
        if self.wake_at is not None:
            self.now, self.wake_at = self.wake_at, None
            return model.Woke()
        assert self.running, "it waits, but nothing can happen"
        return self._news()

    def _news(self):
        address = self.random.choice(sorted(self.running))
        attempt, outcome = self.running[address], self.random.choice(self.outcomes)
        if address in self.awaiting_name:
            self.awaiting_name.remove(address)
            leftover = self.leftovers.pop(address, None)
            if leftover and self._one_in(8):
                self._end(address)
                return model.FoundKept(address, kept(attempt))
        if outcome == "delivered":
            return delivered(attempt)
        if outcome == "another install":
            return delivered(attempt, winner=self.random.choice(self.offerings))
        if outcome == "slow" and address not in self.slow:
            self.slow.add(address)
            return stalled(attempt)
        error = {"unexplained": INTERNAL, "denied": DENIED}.get(outcome, STOCKOUT)
        error = QUOTA if outcome.endswith("quota") else error
        if outcome.startswith("pending") and address not in self.short:
            self.short.add(address)
            return stalled(attempt, error)
        self.is_stopped |= error is DENIED
        crowded = len(self.running) > 1 or bool(self.leftovers)
        left_behind = self._one_in(2)
        self._end(address, left_behind=left_behind)
        retry = error is INTERNAL
        return failed(attempt, error, left_behind=left_behind, retry=retry, crowded=crowded)

    def _end(self, address, *, left_behind=False):
        attempt = self.running.pop(address)
        if left_behind and address not in self.awaiting_name:
            self.leftovers[address] = attempt.ref.gpus
        self.awaiting_name.discard(address)

    def carry_out(self, command, event):
        match command:
            case model.ListOfferings():
                self.answers.append(self._list())
            case model.Start():
                self._start(command, event)
            case model.Stop(address):
                assert address in self.running
                self._end(address, left_behind=True)
            case model.Discard(ref):
                self.leftovers[ref.address] = ref.gpus
            case model.AwaitCleanUp():
                assert not self.running, "it would wait for its own attempt to be deleted"
                is_stuck = self.leftovers and not self.is_steady and self._one_in(4)
                self.leftovers = self.leftovers if is_stuck else {}
                self.answers.append(model.Cleared(CONFLICT if is_stuck else None))
            case model.Preempt(over_quota):
                assert self.state.may_preempt and not (self.has_borrowed or self.is_stopped)
                assert not (self.running or self.leftovers), "its own attempts hold quota"
                assert {error.class_ for _, error in over_quota} == {"quota"}
                ref = self.random.choice([None, *(each.ref for each, _ in over_quota)])
                self.has_borrowed = ref is not None
                self.answers.append(model.Preempted(ref))
            case model.ReturnQuota(had_quota):
                assert had_quota == self.has_borrowed
                self.has_borrowed = False
                self.answers.append(model.QuotaReturned(had_quota))
            case model.Pause(seconds, deadline):
                assert not self.has_borrowed
                assert self.now < self.now + seconds <= deadline == self.state.policy.wait
                self.wake_at = self.now + seconds

    def _list(self):
        if self.is_steady:
            return listed(*self.offerings)
        if self._one_in(8):
            return listed(error=TRANSIENT)
        refusals = [None] * 4 + [QUOTA, NOT_OFFERED]
        return listed(*(refused(each, self.random.choice(refusals)) for each in self.offerings))

    def _start(self, start, event):
        address = start.offering.address
        assert address not in self.running, "two attempts have one address"
        assert start.resumes or not self.is_stopped, "it starts after a terminal error"
        assert start.name_in_use or address not in self.leftovers
        self.running[address] = start.offering
        if start.name_in_use:
            self.awaiting_name.add(address)
        # A retry goes on with the attempt, which stays stalled or resumed if it was.
        is_retry = isinstance(event, model.Failed) and event.retry and event.address == address
        if not (is_retry and self.state.attempts[address].tries > 1):
            for addresses in (self.slow, self.short, self.resumed):
                addresses.discard(address)
        if start.resumes:
            self.resumed.add(address)

    def check_bounds(self):
        racing = self.running.keys() - self.slow - self.short - self.resumed
        assert len(racing) <= self.race
        # An attempt creates nothing until the leftover of its name is gone.
        gpus = dict(self.leftovers)
        for address, attempt in self.running.items():
            gpus[address] = max(gpus.get(address, 0), attempt.ref.gpus)
        assert sum(gpus.values()) <= (self.limit or math.inf)


@settings(max_examples=400)
@given(st.randoms(use_true_random=True))
def test_every_placement_finishes_within_its_bounds(random):
    workflow = Workflow(random)

    for _ in range(MOST_EVENTS):
        event = workflow.next_event()
        commands = step(workflow.state, event, workflow.now)
        for command in commands:
            workflow.carry_out(command, event)
            workflow.check_bounds()
        unstalled = {at for at, attempt in workflow.state.attempts.items() if not attempt.stalled}
        assert len(unstalled - workflow.resumed) <= workflow.race
        if finishes := [each for each in commands if isinstance(each, model.Finish)]:
            break

    assert finishes, "it never finishes"
    [finish] = finishes
    assert finish is commands[-1]
    if isinstance(event, model.Delivered):
        assert (finish.winner.address, finish.error) == (event.winner.address, None)
        assert workflow.running.keys() <= {finish.winner.address}
    else:
        assert finish.error and not finish.winner
        assert not workflow.running
