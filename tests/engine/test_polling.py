"""Which errors a wait bears with. The checkpoint stands for what earlier tries have met."""

import time

import pytest

from moorage.activities.support.polling import Poller
from moorage.model.errors import CloudError
from moorage.model.messages import Checkpoint


def answering(*errors):
    left = list(errors)

    async def step():
        if left:
            raise CloudError(left.pop(0), "no")
        return "done"

    return step


def after_an_error_ten_minutes_ago():
    return Checkpoint(failures=1, clocks={"outage": time.time() - 600})


@pytest.mark.parametrize("refusal", ["conflict", "not_ready"])
async def test_errors_with_an_answer_between_them_are_not_one_outage(refusal):
    poller = Poller(3600, after_an_error_ten_minutes_ago())

    assert await poller.until(answering(refusal, "transient")) == "done"


async def test_an_outage_with_no_answer_ends_the_wait():
    with pytest.raises(CloudError) as raised:
        await Poller(3600, after_an_error_ten_minutes_ago()).until(answering("transient"))

    assert raised.value.info.class_ == "transient"


@pytest.mark.parametrize(("lag", "announced"), [(0, 0), (10, 1)])
async def test_something_that_is_not_ready_is_announced_only_once_it_is_late(lag, announced):
    said = []

    async def announce(waiting_for, held_up):
        said.append(waiting_for)

    checkpoint = Checkpoint(clocks={"not_ready": time.time() - lag} if lag else {})

    assert await Poller(3600, checkpoint, announce).until(answering("not_ready")) == "done"
    assert len(said) == announced
